"""Plans that are kept in a `cache_dir`."""

import json
import os
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

from scitfds.inplace import plan_cache, plan_coding, plans
from scitfds.planning.read.handles import open_table
from scitfds.planning.read.tables import gathered
from scitfds.storage.shelves import CacheFolder
from tests.planning.helpers import numbers, write
from tests.planning.taking import assert_same_rows


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Gives the plan, and whether it came from the cache."""
    calls, real = [], plans.find_sources
    monkeypatch.setattr(plans, "find_sources", lambda *a: (calls.append(a), real(*a))[1])

    def run(source, cache_dir=tmp_path / "cache", **options):
        calls.clear()
        return plans.planned([source], options, None, cache_dir), not calls

    return run


@pytest.fixture
def runs(tmp_path):
    (folder := tmp_path / "runs").mkdir()
    for n in range(3):
        with h5py.File(folder / f"{n}.h5", "w") as file:
            file.create_dataset("x", data=numbers(8, 3, seed=n), compression="gzip")
            file["id"] = np.arange(8)
    return folder


def write_as(kind, path):
    frame = pd.DataFrame({"x": numbers(9), "word": list("abcabcabc")})
    frame["when"], frame["kind"] = (
        pd.date_range("2020", periods=9),
        frame["word"].astype("category"),
    )
    if kind == "zarr":
        zarr.create_array(path, data=numbers(9, 4), chunks=(2, 4))
    elif kind == "npz":
        np.savez_compressed(path, x=numbers(9, 4), r=np.ones(9, [("a", ">i2"), ("b", "f4", 2)]))
    elif kind == "hdf":
        frame.to_hdf(path, key="events", format="table")
    else:
        getattr(frame, f"to_{kind}")(path, index=False)
    return path


@pytest.mark.parametrize("kind", ["h5", "zarr", "npz", "hdf", "csv", "parquet"])
def test_a_kept_plan_gives_the_same_rows(tmp_path, opened, runs, kind):
    source = runs if kind == "h5" else write_as(kind, tmp_path / f"a.{kind}")
    (first, was_kept), (second, is_kept) = (
        opened(source, splits={"a": 0.6, "b": 0.4}, keep_order=True) for _ in "12"
    )
    assert (was_kept, is_kept) == (False, True)
    assert (first.cache, first.stamps, first.notices) == (
        second.cache,
        second.stamps,
        second.notices,
    )
    assert repr(first.conversion.parts) == repr(second.conversion.parts)
    assert first.conversion.metadata == second.conversion.metadata
    tables = first.conversion.tables, second.conversion.tables, second.indexes
    for table, kept, index in zip(*tables, strict=True):
        taken = open_table(kept, index).take(np.arange(table.num_rows))
        for name, column in gathered(table, 0, table.num_rows).items():
            assert_same_rows(taken[name], column)


def test_a_kept_plan_is_read_without_h5py(opened, runs, monkeypatch):
    opened(runs)
    monkeypatch.delattr(h5py, "File")
    found, _ = opened(runs)
    taken = open_table(found.conversion.tables[2], found.indexes[2]).take(np.arange(8))
    np.testing.assert_array_equal(taken["x",], numbers(8, 3, seed=2))


def flip_keeping_times(path):
    stat, data = path.stat(), path.read_bytes()
    path.write_bytes(data)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


CHANGES = {
    "added": lambda top: write(top / "runs/9.h5", {"x": numbers(2, 3), "id": np.arange(2)}),
    "removed": lambda top: (top / "runs/1.h5").unlink(),
    "rewritten": lambda top: flip_keeping_times(top / "runs/1.h5"),
    "table": lambda top: os.utime(top / "side.csv", (1, 1)),
    "static": lambda top: np.save(top / "land.npy", numbers(3, seed=5)),
    "note": lambda top: (top / "runs/SYNTHETIC.txt").touch(),
}


@pytest.mark.parametrize("pattern", ["runs", "runs/*.h5"])
@pytest.mark.parametrize("change", [*CHANGES, "choices", "code"])
def test_any_change_misses(tmp_path, opened, runs, monkeypatch, change, pattern):
    pd.DataFrame({"id": range(8), "z": 1.5}).to_csv(tmp_path / "side.csv", index=False)
    np.save(tmp_path / "land.npy", numbers(3))
    options = {"table": tmp_path / "side.csv", "on": "id", "static": tmp_path / "land.npy"}
    before, _ = opened(tmp_path / pattern, **options)
    assert {"side.csv", "land.npy"} < {stamp.path.name for stamp in before.stamps}
    assert opened(tmp_path / pattern, **options)[1]
    CHANGES.get(change, str)(tmp_path)
    options |= {"label": "z"} if change == "choices" else {}
    if change == "code":
        monkeypatch.setattr(plan_cache, "_code", lambda: "other")
    after, is_kept = opened(tmp_path / pattern, **options)
    assert not is_kept and after.cache != before.cache
    assert opened(tmp_path / pattern, **options)[1]


def test_a_changed_chunk_or_linked_file_misses(tmp_path, opened, runs):
    store = write_as("zarr", tmp_path / "a.zarr")
    with h5py.File(linking := tmp_path / "linking.h5", "w") as file:
        file["x"] = h5py.ExternalLink(str(runs / "0.h5"), "x")
    assert [opened(one)[1] for one in (store, linking) * 2] == [False, False, True, True]
    (store / "c/1/0").unlink()
    write(runs / "0.h5", {"x": numbers(5, 3)})
    assert not opened(store)[1]
    assert opened(linking)[0].conversion.counts == {"train": 5}


def test_a_damaged_entry_is_planned_anew(tmp_path, opened, runs):
    opened(runs)
    (entry,) = (tmp_path / "cache").rglob("*.plan")
    data, rng = entry.read_bytes(), np.random.default_rng(0)
    for at in [0, len(data) - 1, *rng.integers(0, len(data), 6)]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            entry.write_bytes(damaged)
            assert not opened(runs)[1]
    assert opened(runs)[1]


@pytest.mark.parametrize(
    "kind",
    [
        ["function", "os system"],
        ["object", "subprocess Popen"],
        ["function", "scitfds.planning.plan_file save_plan"],
        ["object", "scitfds.planning.survey Path"],
        ["named", "scitfds.planning.survey os"],
        ["eval"],
    ],
)
def test_an_entry_can_name_nothing_else(kind):
    with pytest.raises((ValueError, KeyError)):
        plan_coding.loads(f"{json.dumps([[], [kind], [[0]], 0])}\n".encode())


def test_bytes_are_never_taken_for_pointers():
    data = plan_coding.dumps(np.array([1, 2]))
    with pytest.raises(ValueError, match="OBJECT"):
        plan_coding.loads(data.replace(b"<i8", b"|O"))


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path, opened, runs):
    (blocked := tmp_path / "file").touch()
    assert opened(runs, blocked / "below")[0].conversion.counts == {"train": 24}


def test_the_folder_may_hold_shards_and_lie_among_the_sources(opened, runs):
    opened(runs, runs / "cache")
    assert opened(runs, runs / "cache")[1]
    opened(runs / "*.h5", runs / "cache")
    CacheFolder.of(runs / "cache", 100).reserve(["0" * 32], [10**6]).holder.close()
    assert opened(runs / "*.h5", runs / "cache")[1]


def test_of_processes_that_race_one_plans(tmp_path, runs):
    code = """if True:
        import sys
        from scitfds.inplace import plans
        real = plans.find_sources
        plans.find_sources = lambda *given: print("planned") or real(*given)
        print(plans.planned(sys.argv[1:2], {}, None, sys.argv[2]).conversion.counts)
    """
    words = [sys.executable, "-c", code, runs, tmp_path / "cache"]
    ranks = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = "".join(rank.communicate()[0] for rank in ranks)
    assert (said.count("planned"), said.count("{'train': 24}")) == (1, 3)
