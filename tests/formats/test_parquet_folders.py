"""A folder of Parquet files, against pyarrow's own discovery."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scitfds.errors import SourceError
from tests.planning.helpers import column, planned


def write(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"x": [number]}), folder / name)
    return folder


@pytest.mark.parametrize(
    ("names", "below"),
    [
        (["year=2020/m=1/a.parquet", "year=2020/m=2/a.parquet", "_temporary/0/a.parquet"], ""),
        (["year=2020/a.parquet", "year=2020/_b.parquet", "year=2020/_old/a.parquet"], ""),
        (["data/site=a/part-0", ".staging/a.parquet", "_logs/a.csv"], ""),
        (["year=2020/m=1/a.parquet", "year=2021/m=1/a.parquet"], "year=2020"),
        (["_temporary/a.parquet", "_temporary/_b.parquet"], "_temporary"),
    ],
)
def test_it_has_the_rows_and_columns_that_pyarrow_reads(tmp_path, names, below):
    folder = write(tmp_path / "k=v", *names) / below
    found = planned(folder, keep_order=True)
    ours = {name: column(found, name) for (name,) in found.fields}
    assert ours == pq.read_table(folder).to_pydict()


def test_unfinished_output_is_no_source_by_a_glob_or_in_another_format(tmp_path):
    write(tmp_path / "t", "a.parquet", "_temporary/0/a.parquet")
    assert planned(tmp_path / "t" / "**" / "*.parquet").counts == {"train": 1}
    for name in ("t/a.csv", "t/_temporary/a.csv"):
        (tmp_path / name).write_text("x\n1\n2\n")
    assert planned(tmp_path / "t").counts == {"train": 2}


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("source", ["", "train", "train/year=2020", "train/*/*.parquet"])
def test_a_table_with_a_log_is_refused_from_above_and_below(tmp_path, log, source):
    write(tmp_path, "train/year=2020/a.parquet", "test/year=2020/a.parquet")
    (tmp_path / "train" / log).parent.mkdir()
    (tmp_path / "train" / log).write_text("{}")
    with pytest.raises(SourceError, match=r"train: it is an? \w+ table, whose files may hold"):
        planned(tmp_path / source)


@pytest.mark.parametrize("pattern", ["year=*/*.parquet", "**/*.parquet", "*"])
def test_a_wildcard_keeps_a_partition_with_one_value(tmp_path, pattern):
    folder = write(tmp_path / "k=v", "year=2020/a.parquet", "year=2020/b.parquet")
    found = planned(folder / pattern, keep_order=True)
    ours = {name: column(found, name) for (name,) in found.fields}
    assert ours == pq.read_table(folder).to_pydict()
