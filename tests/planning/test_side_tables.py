"""--table with a table in parts, with repeated keys, and with rows that name files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import scitfds
from scitfds.errors import SourceError
from tests.planning.helpers import column, planned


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
