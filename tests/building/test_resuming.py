"""Interrupted, concurrent, stale and overwriting builds."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds import ScitfdsError, ScitfdsWarning
from scitfds.building import disk, workspace
from scitfds.tf import tfds_private
from tests import builders
from tests.builders import Series, make, parts_read, prepare, shards
from tests.support import ROOT, run_python


@pytest.fixture
def source(tmp_path):
    return builders.write_series(tmp_path / "source", files=6)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def truth(tmp_path, source):
    built = shards(prepare(Series(data_dir=tmp_path / "truth"), source, num_shards=3))
    parts_read(source)
    return built


def assert_resumes(data, source, truth, capsys, redone):
    assert not list(data.rglob("1.0.0"))
    capsys.readouterr()
    parts_read(source)
    built = prepare(Series(data_dir=data), source, num_shards=3)
    assert "Resuming" in capsys.readouterr().err
    assert parts_read(source) == redone
    assert shards(built) == truth
    assert [path.name for path in (data / "series").iterdir()] == ["1.0.0"]


def fail_at_shard(monkeypatch, number, error):
    write, written = tfds_private.write_records, []

    def failing(builder, path, records):
        written.append(path)
        if len(written) == number:
            raise error
        write(builder, path, records)

    monkeypatch.setattr(tfds_private, "write_records", failing)
    return written


@pytest.mark.parametrize(("name", "code"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_signalled_build_resumes(data, source, truth, capsys, name, code):
    (source / "die_at_3").write_text(name)
    script = f"""
import sys
from tests.builders import Series, prepare
try:
    prepare(Series(data_dir={str(data)!r}), {str(source)!r}, workers=1, num_shards=3)
except KeyboardInterrupt:
    sys.exit(130)
"""
    assert run_python("-c", script, cwd=ROOT).code == code
    finished = len(list(data.rglob("*.index")))
    assert finished >= 3
    assert_resumes(data, source, truth, capsys, redone=[*range(finished, 6)])


def test_finished_shards_and_splits_are_not_written_again(data, source, truth, capsys, monkeypatch):
    written = fail_at_shard(monkeypatch, 5, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(ScitfdsError, match=r"No space left.*resumes"):
        prepare(Series(data_dir=data), source, workers=1, num_shards=3)
    finished, before = len(list(data.rglob("staged/*.tfrecord-*"))), len(written)
    assert finished >= 4
    assert_resumes(data, source, truth, capsys, redone=[])
    assert len(written) - before == 6 - finished


def test_a_real_write_failure_is_reported_and_resumed(data, source, truth, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, limits[1]))  # spills fit, shards do not
    try:
        with pytest.raises(ScitfdsError, match="could not write"):
            prepare(Series(data_dir=data), source, workers=1, num_shards=3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert_resumes(data, source, truth, capsys, redone=[5])


@pytest.mark.parametrize("pattern", ["*.data", "staged/*.tfrecord-*"])
def test_damaged_earlier_work_is_redone(data, source, truth, monkeypatch, pattern):
    fail_at_shard(monkeypatch, 2, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        prepare(Series(data_dir=data), source, workers=1, num_shards=3)
    for path in data.rglob(pattern):
        path.write_bytes(bytes(path.stat().st_size))
    assert shards(prepare(Series(data_dir=data), source, num_shards=3)) == truth


def test_a_file_replaced_between_tries_is_the_only_one_read_again(data, source, monkeypatch):
    fail_at_shard(monkeypatch, 1, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        prepare(Series(data_dir=data), source, workers=1)
    with h5py.File(source / "2.h5", "r+") as file:
        file["x"][0, 0] = 42
    parts_read(source)
    built = prepare(Series(data_dir=data), source)
    assert parts_read(source) == [2, 5]
    assert max(example["x"][0] for example in built.as_dataset(split="train")) == 42


def test_a_second_build_waits_and_reuses(data, source, truth, capsys, monkeypatch):
    waiting, second = threading.Event(), []
    monkeypatch.setattr(
        workspace, "notice", lambda message: second.append(message) or waiting.set()
    )
    first = Series(data_dir=data)
    other = threading.Thread(target=prepare, args=(Series(data_dir=data), source))

    def plan_once_the_other_waits(sources):
        other.start()
        assert waiting.wait(60)
        return Series._plan(first, sources)

    first._plan = plan_once_the_other_waits
    prepare(first, source, num_shards=3)
    other.join()
    assert "Another build" in second[0]
    assert "Reusing" in capsys.readouterr().err
    assert parts_read(source) == [*range(6)]
    assert shards(first) == truth
    assert [path.name for path in (data / "series").iterdir()] == ["1.0.0"]


def test_a_file_system_without_locks_has_one_build_at_a_time(data, source, truth, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(workspace, "_MARKER_SECONDS", 0.2)
    other, marker = workspace.Workspace(data / "series/1.0.0"), data / "series/.1.0.0.marker"
    with other.locked(), ThreadPoolExecutor(1) as pool:
        refusal = pool.submit(prepare, Series(data_dir=data), source).exception()
    assert str(refusal).startswith(f"{marker}: it marks another build")
    killed = f"import filelock, os; (a := filelock.SoftFileLock('{marker}')).acquire(); os._exit(0)"
    assert run_python("-c", killed).code == 0 and marker.exists()
    assert shards(prepare(Series(data_dir=data), source, num_shards=3)) == truth
    assert [path.name for path in (data / "series").iterdir()] == ["1.0.0"]


def test_free_space_is_checked_first(tmp_path):
    feature = tfds.features.Tensor(shape=(2**30,), dtype=np.uint8, encoding="bytes")
    builder = make(tmp_path, {"x": feature}, {"train": range(2**20)}, rows=2**18)
    with pytest.raises(ScitfdsError, match=r"needs at least .* TiB of disk space"):
        prepare(builder)


def test_shards_of_a_split_too_large_for_the_cache_are_the_same(data, source, truth, monkeypatch):
    evict, evicted = disk.evict, []
    monkeypatch.setattr(disk, "crowds_the_cache", lambda size: size > 0)
    monkeypatch.setattr(disk, "evict", lambda path: evicted.append(evict(path)))
    assert shards(prepare(Series(data_dir=data), source, num_shards=3)) == truth
    assert len(evicted) == 6


def test_large_records_are_not_on_disk_twice(tmp_path, monkeypatch):
    (tmp_path / "probe").write_bytes(b"x")
    if not disk.punch_hole(tmp_path / "probe", 0, 1):
        pytest.skip("this file system cannot free part of a file")
    feature = tfds.features.Tensor(shape=(1 << 20,), dtype=np.uint8, encoding="bytes")
    builder = make(tmp_path, {"x": feature}, {"train": [{"x": np.ones(1 << 20, "u1")}] * 16})
    write, used = tfds_private.write_records, []
    monkeypatch.setattr(
        tfds_private,
        "write_records",
        lambda *a: write(*a) or used.append(disk.used_bytes(tmp_path)),
    )
    prepare(builder, workers=1, num_shards=8)
    assert max(used) < 20 << 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda source: os.utime(source / "1.h5", (0, 0)), r"1\.h5 has changed"),
        (lambda source: (source / "1.h5").unlink(), r"1\.h5 is gone"),
        (lambda source: shutil.copy(source / "1.h5", source / "9.h5"), r"9\.h5 is new"),
    ],
)
def test_a_changed_source_stops_a_build_and_loses_nothing(data, source, change, message):
    before = shards(prepare(Series(data_dir=data), source))
    change(source)
    with pytest.raises(ScitfdsError, match=f"{message}.*--overwrite"):
        prepare(Series(data_dir=data), source)
    assert shards(Series(data_dir=data)) == before


def test_unchanged_sources_are_reused_wherever_they_moved(tmp_path, data, source):
    prepare(Series(data_dir=data), source)
    parts_read(source)
    moved = source.rename(tmp_path / "moved")
    assert prepare(Series(data_dir=data), moved).info.splits["train"].num_examples == 100
    assert parts_read(moved) == []


def test_a_changed_tfds_flag_is_named(data, source):
    prepare(Series(data_dir=data), source)
    with pytest.raises(ScitfdsError, match="num_shards has changed from null to 2"):
        prepare(Series(data_dir=data), source, num_shards=2)


def test_a_trial_build_is_never_taken_for_the_whole(data, source):
    prepare(Series(data_dir=data), source, max_examples_per_split=2)
    with pytest.raises(ScitfdsError, match="trial build"):
        prepare(Series(data_dir=data), source)
    with pytest.warns(ScitfdsWarning, match="trial build"):
        tfds.load("series", data_dir=data, split="train")
    assert (
        prepare(Series(data_dir=data), source, overwrite=True).info.splits["train"].num_examples
        == 100
    )


def test_a_load_only_warns_and_works_with_the_sources_gone(data, source, recwarn):
    prepare(Series(data_dir=data), source)
    os.utime(source / "1.h5", (0, 0))
    with pytest.warns(ScitfdsWarning, match=r"1\.h5 has changed"):
        scitfds.load("series", data_dir=data, batch_size=100)
    shutil.rmtree(source)
    assert len(list(tfds.load("series", data_dir=data, split="train"))) == 100
    assert not [warning for warning in recwarn if warning.category is ScitfdsWarning]


def test_overwrite_keeps_the_old_data_until_the_new_is_complete(data, source, monkeypatch):
    before = shards(prepare(Series(data_dir=data), source))
    builders.write_series(source, files=6, rows=9)
    fail_at_shard(monkeypatch, 2, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        prepare(Series(data_dir=data), source, overwrite=True)
    assert shards(Series(data_dir=data)) == before
    assert (
        prepare(Series(data_dir=data), source, overwrite=True).info.splits["test"].num_examples == 9
    )


def test_a_swap_cut_in_half_gives_the_old_data_back(data, source):
    builder = prepare(Series(data_dir=data), source)
    before, work = shards(builder), data / "series" / ".1.0.0.building"
    work.mkdir()
    Path(builder.data_dir).rename(work / "replaced")
    parts_read(source)
    assert shards(prepare(Series(data_dir=data), source)) == before
    assert parts_read(source) == []
