"""--table with a table in parts, with repeated keys, and with rows that name files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import scitfds
from scitfds.errors import SourceError
from scitfds.planning.spellings import spelled
from tests.planning.helpers import column, planned
from tests.planning.pairs import ORDER, commands, examples, save, sensors


def write_part(root, number, suffix="parquet"):
    shots = np.arange(3) + 3 * number
    kinds = pd.Categorical([f"kind{shot % 4}" for shot in shots])
    pulses = pd.DataFrame({"shot": np.repeat(shots, 2), "volts": np.arange(6.0) + 6 * number})
    facts = pd.DataFrame({"shot": shots, "power": shots * 1.5, "kind": kinds})[::-1]
    for name, frame in (("pulses", pulses), ("facts", facts)):
        (root / name).mkdir(parents=True, exist_ok=True)
        getattr(frame, f"to_{suffix}")(root / name / f"part-{number}.{suffix}", index=False)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("source, table", [("", "facts"), ("*", "facts/*"), ("pulses", "facts")])
def test_a_table_in_parts_is_no_part_of_the_source(source, table, suffix, tmp_path):
    for number in range(2):
        write_part(tmp_path, number, suffix)
    found = planned(tmp_path / source, table=tmp_path / table, on="shot")
    shots = np.repeat(np.arange(6), 2)
    assert column(found, "power") == list(shots * 1.5)
    classes = found.fields["kind",].class_names
    kinds = [classes[kind] if classes else kind for kind in column(found, "kind")]
    assert [k if isinstance(k, str) else k.decode() for k in kinds] == [
        f"kind{s % 4}" for s in shots
    ]


def test_a_table_in_parts_is_verified_and_grows(tmp_path, convert, cli):
    root = tmp_path / "in"
    for number in range(2):
        write_part(root, number)
    options = {"name": "t", "table": root / "facts", "on": "shot", "skip": "kind"}
    convert(root, **options)
    write_part(root, 2)
    assert convert(root, append=True, **options)["power"] == [n // 2 * 1.5 for n in range(18)]
    moved = shutil.copytree(root, tmp_path / "moved")
    verified = cli("verify", "t", "--data_dir", tmp_path / "data", "--manual_dir", moved)
    assert "every value matches" in verified.out, verified.err
    opened = scitfds.open(root, table=root / "facts", on="shot")
    write_part(root, 1)
    with pytest.raises(SourceError, match="changed"):
        next(iter(scitfds.batches(opened, batch_size=2)))


def test_a_folder_of_parts_among_the_sources_is_offered(tmp_path, cli):
    for number in range(2):
        write_part(tmp_path, number)
    assert {"table": str(tmp_path / "facts"), "on": "shot"} in commands(cli, tmp_path)[0]


def test_rows_of_one_key_give_the_columns_that_they_agree_on(tmp_path, cli):
    source = sensors(tmp_path / "data", "text")
    rows = (f"E{n},{kind},{n * 1.5},{n}" for kind in ("radar", "infra") for n in range(6))
    (tmp_path / "catalog.csv").write_text("\n".join(["id,sensor,wind,place", *rows]))
    options = commands(cli, source)[0][0]
    found = planned(source, **options)
    assert column(found, "wind") == [n * 1.5 for n in ORDER] and [*found.skipped] == ["sensor"]
    with pytest.raises(SourceError, match="such rows differ in 'sensor'"):
        planned(source, label="sensor", **options)


@pytest.mark.parametrize("source", ["", "chips"])
@pytest.mark.parametrize(
    "file, cell",
    [
        ("c{}.npy", "c{}.npy"),
        ("c{}.tif", "c{}"),
        ("c.{}x.npy", "./chips/c.{}x"),
        ("c{}.tif", r"D:\lab\chips\C{}.png"),
        ("00{}.npy", "{}"),
    ],
)
def test_a_table_that_names_the_files_is_not_lost(file, cell, source, tmp_path, cli):
    for n in range(4):
        save(tmp_path / "chips" / file.format(n), np.full((4, 5, 3), n, "u1"))
    rows = (f"{row},{n * 10},{n % 2},{cell.format(n)}" for row, n in enumerate([2, 0, 3, 1]))
    (tmp_path / "labels.csv").write_text("\n".join([",depth,wet,Scene", *rows]))
    if source and cell == "{}":  # numbers in a table that lies elsewhere may fit by chance
        assert not any("table" in options for options in commands(cli, tmp_path / source)[0])
        return
    with pytest.raises(SourceError, match=r"labels\.csv: its 'Scene' names the other files"):
        planned(tmp_path / source)
    assert any("--on Scene" in line for line in planned(tmp_path / source, per="file").notices)
    found = examples(tmp_path / source, **commands(cli, tmp_path / source)[0][0])
    assert [one["depth"] for one in found] == [0, 10, 20, 30]


def test_a_table_may_list_no_file_of_the_test_set(tmp_path, cli):
    for n in range(5):
        save(tmp_path / ("train" if n < 3 else "test") / f"c{n}.tif", np.full((4, 5), n, "u1"))
    (tmp_path / "train_labels.csv").write_text("id,y\nc2,20\nc0,0\nc1,10\n")
    options = commands(cli, tmp_path)[0][0]
    assert [one["y"] for one in examples(tmp_path, **options)] == [0, 10, 20]
    assert [sorted(one) for one in examples(tmp_path, "test", **options)] == [["file", "image"]] * 2
    save(tmp_path / "train/c7.tif", np.zeros((4, 5), "u1"))
    with pytest.raises(SourceError, match=r"lacks 1 of the 4 keys.*c7"):
        planned(tmp_path, **options)


def test_a_file_in_another_folder_is_not_taken_for_its_namesake():
    assert spelled(["dogs/1.tif", "dogs/2.tif"], {"cats/1.tif", "dogs/2"}) == {
        "dogs/1.tif": "dogs/1.tif",
        "dogs/2.tif": "dogs/2",
    }
