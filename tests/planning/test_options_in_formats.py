"""The options that shape examples, on NumPy, Zarr and Parquet sources."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr

from tests.planning.helpers import column, commands_in, numbers, planned, write


def test_npy_files_side_by_side(tmp_path, offers):
    (folder := tmp_path / "in").mkdir()
    for split, rows in (("train", 5), ("test", 2)):
        np.save(folder / f"X_{split}.npy", numbers(rows, seed=rows))
        np.save(folder / f"y_{split}.npy", -numbers(rows))
    stored = offers(folder, "--beside")
    stored.assert_holds(("X", "train"), numbers(5, seed=5))
    stored.assert_holds(("y", "test"), -numbers(2))


def test_npz_steps_with_a_carried_scalar(tmp_path):
    for n in range(2):
        np.savez_compressed(tmp_path / f"{n}.npz", u=numbers(3, 4, 2, seed=n), nu=n / 2)
    found = planned(tmp_path, steps=True, carry="nu")
    truth = np.concatenate([numbers(3, 4, 2, seed=n) for n in range(2)])
    np.testing.assert_array_equal(column(found, "u"), truth.reshape(-1, 2))
    assert column(found, "nu") == [0] * 12 + [0.5] * 12


def test_zarr_stores_side_by_side_with_their_attributes(tmp_path, convert, cli):
    for n, name in enumerate("uv"):
        values = xr.DataArray(numbers(4, 3, seed=n), {"time": range(4)}, ("time", "x"), name)
        path = tmp_path / "in" / f"{name}.zarr"
        values.to_dataset().assign_attrs(level=850).to_zarr(path, consolidated=False)
    stored = convert(tmp_path / "in", beside=True, carry=["@level", "file"], steps=True)
    stored.assert_holds("v", numbers(4, 3, seed=1))
    assert stored["@level"] == [850] * 4 and stored["step"] == [0, 1, 2, 3]
    where = ["--data_dir", tmp_path / "data", "--manual_dir", tmp_path / "in"]
    assert cli("verify", stored.info.name, *where).code == 0


def test_parquet_lists_are_steps(tmp_path, small_blocks):
    lists = [list(range(n, 2 * n)) for n in (3, 0, 11, 1, 6)]
    table = pa.table(
        {"q": lists, "id": [*"abcde"], "size": [[1, 2]] * 5}, metadata={"robot": "arm"}
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2)
    found = planned(tmp_path / "a.parquet", steps=True, carry="@robot")
    truth = table.to_pandas().explode("q").dropna()
    assert column(found, "q") == list(truth.q) and column(found, "id") == list(truth.id)
    assert column(found, "sequence") == list(truth.index) and column(found, "@robot")[-1] == "arm"
    np.testing.assert_array_equal(column(found, "size"), [[1, 2]] * 21)
    for start, stop in ((2, 5), (13, 16), (20, 21)):
        read = [q for block in found.tables[0].read(start, stop) for q in block["q"]]
        assert read == list(truth.q[start:stop])


def test_the_splits_in_a_table_are_offered_and_saved(tmp_path, cli):
    write(tmp_path / "in" / "a.h5", {"id": [9, 8, 7], "x": numbers(3, 2)})
    table = pa.table({"id": [7, 8, 9], "split": ["train", "train", "test"]})
    pq.write_table(table, tmp_path / "in" / "t.parquet")
    words = commands_in(cli("inspect", tmp_path / "in").out)[0][1:]
    assert cli("inspect", *words, "--carry", "file", "--save_plan", tmp_path / "p.json").code == 0
    assert (
        "train 2, test 1"
        in cli("convert", "--plan", tmp_path / "p.json", "--data_dir", tmp_path).err
    )


def test_a_parquet_table_gives_classes_and_splits(tmp_path, convert):
    kinds = pa.array(["star", "galaxy", "star"]).dictionary_encode()
    table = pa.table({"id": [7, 8, 9], "kind": kinds, "use": ["train", "train", "test"]})
    pq.write_table(table, tmp_path / "t.parquet")
    path = write(tmp_path / "a.h5", {"id": [9, 8, 7, 8], "x": numbers(4, 2)})
    stored = convert(path, table=tmp_path / "t.parquet", on="id", label="kind", split_from="use")
    named = map(stored.info.features["kind"].int2str, stored["kind", "train"])
    assert list(named) == ["galaxy", "star", "galaxy"] and stored["id", "test"] == [9]
