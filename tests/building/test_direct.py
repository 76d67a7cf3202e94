"""Splits that go straight from the sources into their shards, against the same ones spilled."""

import errno
import itertools
import json
import os
import resource
import signal
import sys
import threading
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

from scitfds import ScitfdsError
from scitfds.building import direct, disk, gathering, placing, run, table_rows
from scitfds.building.converted import Converted
from scitfds.planning.choices import Choices
from scitfds.planning.survey import find_sources
from scitfds.storage import summing
from scitfds.tf import tfds_private
from tests.builders import Series, prepare, write_series
from tests.support import ROOT, run_python, write_universes

SHARDS = 3
BY_SHARD, BY_PART = direct.Way.GATHERED.value, direct.Way.PLACED.value
SPILLED = direct.Way.SPILLED.value


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(table_rows, "LEAST_SHUFFLED_BYTES", 0)
    monkeypatch.setattr(gathering, "WINDOW_BYTES", 30_000)
    monkeypatch.setattr(gathering, "_ORDERED_BYTES", 100_000)


def write_rows(folder, numbers=range(3), **storage):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        rng = np.random.default_rng(number)
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file.create_dataset("x", data=rng.random((40 + number, 300)).astype(">f8"), **storage)
            file["y"] = rng.integers(-5, 1000, 40 + number)
    return folder


def cubes(data, cls=None, shares=(0.6, 0.4, 0)):
    cls = cls or tfds.builder_cls("cosmo_universe")
    config = cls.builder_config_cls(name="c", cube_size=32, split_fractions=shares)
    return cls(data_dir=data, config=config)


def rows(data, source, **options):
    choices = Choices().changed({"per": "row", **options})
    return Converted("rows", find_sources([str(source)]), choices, [], data)


def stored(builder):
    """Every file of the dataset, but for the time of its build."""
    files = {path.name: path.read_bytes() for path in Path(builder.data_dir).iterdir()}
    manifest = json.loads(files.pop("scitfds_manifest.json"))
    for entry in (manifest, *manifest.get("increments", ())):
        entry.pop("built_at", None)
    return {**files, "manifest": manifest}


def spilled(builder, source, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "choose_way", lambda *_: direct.Way.SPILLED)
        return stored(prepare(builder, source, **options))


class Case:
    def __init__(self, kind, folder):
        self.kind, self.source, self.data = kind, folder / "source", folder / "data"
        self.way = BY_PART if kind == "cubes" else BY_SHARD
        if kind == "cubes":
            write_universes(self.source, 4, side=64)
        else:
            write_rows(self.source, **({"compression": "gzip"} if kind == "ordered" else {}))

    def builder(self, data=None):
        if self.kind == "cubes":
            return cubes(data or self.data)
        return rows(data or self.data, self.source, keep_order=self.kind == "ordered")

    def build(self, **options):
        return stored(prepare(self.builder(), self.source, num_shards=SHARDS, **options))

    def truth(self, **options):
        builder = self.builder(self.data.with_name("truth"))
        return spilled(builder, self.source, num_shards=SHARDS, **options)


@pytest.fixture(params=["cubes", "shuffled", "ordered"])
def case(request, tmp_path):
    return Case(request.param, tmp_path)


def count_writes(monkeypatch, fail_at=None, error=None):
    write, calls = tfds_private.write_records, []

    def counting(*arguments):
        calls.append(arguments)
        if len(calls) == fail_at:
            raise error
        write(*arguments)

    monkeypatch.setattr(tfds_private, "write_records", counting)
    return calls


@pytest.mark.parametrize("workers", [1, 7])
def test_every_file_is_as_from_the_spill(case, capsys, workers):
    built = case.build(workers=workers)
    said = capsys.readouterr().err
    assert case.way in said and SPILLED not in said
    assert built == case.truth()
    assert not list(case.data.rglob(".*building"))


@pytest.mark.parametrize("keep_order", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"zlib": True}, {"splits": {"train": 0.7, "test": 0.3}, "independent": True}],
)
def test_conversions_are_as_from_the_spill(tmp_path, capsys, keep_order, options):
    source = write_rows(tmp_path / "source")
    here, there = (rows(tmp_path / n, source, keep_order=keep_order, **options) for n in "ab")
    built = stored(prepare(here, max_shard_size=50_000))
    assert BY_SHARD in capsys.readouterr().err
    assert len(here.info.splits["train"].shard_lengths) > 3
    assert built == spilled(there, None, max_shard_size=50_000)


def test_text_and_ragged_rows_in_order_are_as_from_the_spill(tmp_path, capsys):
    with h5py.File(source := tmp_path / "source.h5", "w") as file:
        file["name"] = ["x" * n for n in range(90)]
        ragged = file.create_dataset("hits", (90,), h5py.vlen_dtype("f4"))
        for n in range(90):
            ragged[n] = np.arange(n * n % 50)
    here, there = (rows(tmp_path / n, source, keep_order=True) for n in "ab")
    built = stored(prepare(here, num_shards=4))
    assert BY_SHARD in capsys.readouterr().err
    assert built == spilled(there, None, num_shards=4)


@pytest.mark.parametrize("kind", ["csv", "parquet", "npz", "tiles", "steps"])
def test_other_sources_in_order_are_as_from_the_spill(tmp_path, capsys, kind):
    rng, source = np.random.default_rng(0), tmp_path / "source"
    frame = pd.DataFrame({"a": rng.random(90), "b": rng.integers(-9, 999, 90)})
    options = {"keep_order": True}
    if kind == "csv":
        frame.to_csv(source := source.with_suffix(".csv"), index=False)
    elif kind == "parquet":
        frame.to_parquet(source := source.with_suffix(".parquet"), row_group_size=25)
    elif kind == "npz":
        np.savez_compressed(source := source.with_suffix(".npz"), x=rng.random((90, 5)))
    else:
        with h5py.File(source := source.with_suffix(".h5"), "w") as file:
            file.create_dataset("x", data=rng.random((11, 12, 8)), compression="gzip")
        options |= {"tile": [4, 4]} if kind == "tiles" else {"per": "file", "steps": True}
    here, there = (rows(tmp_path / n, source, **options) for n in "ab")
    built = stored(prepare(here, num_shards=7))
    assert BY_SHARD in capsys.readouterr().err
    assert built == spilled(there, None, num_shards=7)


def test_images_are_as_from_the_spill(tmp_path, cli, capsys):
    from PIL import Image

    for n in range(30):
        (folder := tmp_path / "source" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(n).integers(0, 255, (8 + n, 20, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{n}.{'png' if n % 3 else 'jpg'}")
    here, there = (tfds.builder("image_archive", data_dir=tmp_path / n) for n in "ab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scitfds.datasets.image_archive.containers._BATCH_IMAGES", 7)
        built = stored(prepare(here, tmp_path / "source", num_shards=4))
        assert BY_SHARD in capsys.readouterr().err
        assert built == spilled(there, tmp_path / "source", num_shards=4)


@pytest.mark.parametrize("guess", [1, 10**6])
def test_a_wrong_guess_at_the_size_changes_nothing(tmp_path, monkeypatch, capsys, guess):
    source = write_rows(tmp_path / "source")
    monkeypatch.setattr(gathering, "guessed_bytes", lambda *_: guess)
    built = stored(prepare(rows(tmp_path / "a", source), max_shard_size=50_000))
    assert "Sharding it again" in capsys.readouterr().err
    assert built == spilled(rows(tmp_path / "b", source), None, max_shard_size=50_000)


def test_what_would_be_read_many_times_is_spilled(tmp_path, monkeypatch, capsys):
    prepare(rows(tmp_path / "a", write_rows(tmp_path / "gzip", compression="gzip")))
    monkeypatch.setattr(disk, "_memory_limit", lambda: 1000)
    prepare(rows(tmp_path / "b", write_rows(tmp_path / "larger_than_memory")))
    monkeypatch.setattr(table_rows, "BLOCK_BYTES", 10_000)
    one_chunk = write_rows(tmp_path / "one_chunk", compression="gzip", chunks=(40, 300))
    prepare(rows(tmp_path / "c", one_chunk, keep_order=True))
    assert capsys.readouterr().err.count(SPILLED) == 3


def test_a_subclass_with_other_examples_is_spilled(tmp_path, capsys):
    class Half(tfds.builder_cls("cosmo_universe"), skip_registration=True):
        def _generate_examples(self, part):
            for key, example in super()._generate_examples(part):
                yield f"half {key}", {**example, "universe": "half"}

    write_universes(tmp_path / "source", 2, side=64)
    assert prepare(cubes(tmp_path, Half), tmp_path / "source").info.splits.total_num_examples == 16
    assert SPILLED in capsys.readouterr().err


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_finished_work_is_not_done_again(case, monkeypatch, capsys, error):
    whole = count_writes(monkeypatch)
    prepare(case.builder(case.data.with_name("whole")), case.source, num_shards=SHARDS)
    total = len(whole)
    count_writes(monkeypatch, 1 + total // 2, error)
    with pytest.raises((KeyboardInterrupt, ScitfdsError)):
        case.build(workers=1)
    assert not list(case.data.rglob("1.0.0"))
    calls = count_writes(monkeypatch)
    built = case.build()
    assert "Resuming" in capsys.readouterr().err
    assert len(calls) == total - total // 2
    assert built == case.truth()


def test_a_killed_build_resumes(case, capsys):
    script = f"""
import itertools, os, pathlib
from scitfds.building import table_rows
from scitfds.storage import summing
from scitfds.tf import tfds_private
from tests.building.test_direct import Case
table_rows.LEAST_SHUFFLED_BYTES, write, calls = 0, tfds_private.write_records, itertools.count()
def dying(*arguments):
    write(*arguments)
    if next(calls) == 2:
        os.kill(os.getpid(), 9)
tfds_private.write_records = dying
Case({case.kind!r}, pathlib.Path({str(case.data.parent)!r})).build(workers=1)
"""
    assert run_python("-c", script, cwd=ROOT).code == -9
    built = case.build()
    assert "Resuming" in capsys.readouterr().err
    assert built == case.truth()


def test_a_real_write_failure_is_reported(case):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    truth = case.truth()
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(ScitfdsError, match="could not write"):
            case.build()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert case.build() == truth


def test_a_full_disk_under_a_placed_record_is_reported(tmp_path, monkeypatch):
    case, lay_out = Case("cubes", tmp_path), placing.lay_out

    def with_a_full_shard(*arguments):
        jobs = lay_out(*arguments)
        (jobs[0].folder / "1").unlink()
        (jobs[0].folder / "1").symlink_to("/dev/full")
        return jobs

    with monkeypatch.context() as patch, pytest.raises(ScitfdsError, match=r"No space.*resumes"):
        patch.setattr(placing, "lay_out", with_a_full_shard)
        case.build()
    for link in filter(Path.is_symlink, case.data.rglob("1")):
        link.unlink()
    assert case.build() == case.truth()


def test_small_splits_are_written_side_by_side(tmp_path, monkeypatch):
    source, both = write_series(tmp_path / "source"), threading.Barrier(2, timeout=60)
    truth = stored(prepare(Series(data_dir=tmp_path / "truth"), source, workers=1))
    write = tfds_private.write_records
    monkeypatch.setattr(tfds_private, "write_records", lambda *a: (both.wait(), write(*a)))
    assert stored(prepare(Series(data_dir=tmp_path / "data"), source, workers=2)) == truth


def test_a_command_imports_tensorflow_once_it_reads_and_says_nothing_of_it(tmp_path, monkeypatch):
    script = f"""
import sys
from scitfds.building import preloading
from scitfds.cli.main import main
start, seen = preloading.Preloader.start, []
preloading.Preloader.start = lambda self: (seen.append("tensorflow" in sys.modules), start(self))
main(["convert", {str(write_rows(tmp_path / "source"))!r}, "--name", "rows", "--per", "row",
      "--data_dir", {str(tmp_path)!r}, "--quiet"])
print(seen[0], "tensorflow" in sys.modules, "keras" in sys.modules)
"""
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    result = run_python("-c", script, cwd=ROOT)
    assert (result.out.splitlines()[-1], result.err) == ("False True False", "")


@pytest.mark.parametrize("pattern", ["placed/*/*/[0-9]", "staged/*.tfrecord-*", "*.lengths"])
def test_damaged_earlier_work_is_redone(case, monkeypatch, pattern):
    count_writes(monkeypatch, 3, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        case.build(workers=1)
    for path in case.data.rglob(pattern):
        path.write_bytes(path.read_bytes()[:20].ljust(path.stat().st_size, b"\0"))
    assert case.build() == case.truth()


def test_only_the_cubes_of_a_replaced_universe_are_placed_again(tmp_path, monkeypatch):
    case, read = Case("cubes", tmp_path), []
    case.builder = lambda data=None: cubes(data or case.data, shares=(1, 0, 0))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(placing, "finish", lambda *_: signal.default_int_handler(2, None))
        case.build(workers=1)
    encoded = placing.encoded_part
    monkeypatch.setattr(placing, "encoded_part", lambda b, p: read.append(p.path) or encoded(b, p))
    changed = min(case.source.rglob("*.hdf5"))
    with h5py.File(changed, "r+") as file:
        file["full"][0, 0, 0, 0] = 1234
    assert case.build() == case.truth()
    assert set(read) == {changed}


def test_no_room_is_needed_beyond_the_dataset(case, monkeypatch):
    size = sum(len(data) for name, data in case.truth().items() if "tfrecord" in name)
    free = disk.shutil.disk_usage(case.source)._replace(free=size)
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: free)
    monkeypatch.setattr(disk, "punch_hole", lambda *_: False)
    with pytest.raises(ScitfdsError, match="disk space"):
        spilled(case.builder(), case.source)
    write, used = tfds_private.write_records, []
    monkeypatch.setattr(
        tfds_private,
        "write_records",
        lambda *a: write(*a) or used.append(disk.used_bytes(case.data)),
    )
    case.build(workers=1)
    assert max(used) < 1.02 * size + (64 << 10)


def test_the_compiled_sums_of_blocks_are_the_plain_ones(monkeypatch):
    from scitfds.storage.tfrecord.sum_kernels import running_crcs

    monkeypatch.delitem(sys.modules, "scitfds.storage.tfrecord.frame_kernels")
    data = np.random.default_rng(0).integers(0, 256, 20_000, np.uint8)
    for size, crc in itertools.product((0, 1, 4096, 4097, 20_000), (0, 2**32 - 5)):
        plain = summing._running_crcs(data[:size], 4096, crc)
        assert running_crcs(data[:size], 4096, crc).tolist() == plain.tolist()


def test_an_append_is_as_from_the_spill(case, capsys):
    last = max(case.source.rglob("*.h*5"))
    os.rename(last, aside := case.data.with_name("aside"))
    assert case.build() == case.truth()
    os.rename(aside, last)
    capsys.readouterr()
    built = case.build(append=True)
    assert case.way in capsys.readouterr().err
    assert built == case.truth(append=True)


def test_a_build_of_cubes_ends_though_its_pipe_is_full(tmp_path):
    """In a process of its own, since a writer that waits with the GIL would stop this one."""
    write_universes(tmp_path / "source", 1, side=32)
    script = f"""
import faulthandler, io, time
from scitfds.building import placing
from tests.builders import prepare
from tests.building.test_direct import cubes

class Slow(io.FileIO):
    def readinto(self, buffer):
        time.sleep(0.002)
        return super().readinto(buffer[:4096])

def slow_open(file, mode):
    is_pipe = isinstance(file, int) and mode == "rb"
    return io.BufferedReader(Slow(file)) if is_pipe else open(file, mode)

placing.open, placing._PIPE_BYTES = slow_open, 4096
builder = cubes({str(tmp_path / "data")!r}, shares=(1, 0, 0))
faulthandler.dump_traceback_later(60, exit=True)
print(prepare(builder, {str(tmp_path / "source")!r}).info.splits["train"].num_examples)
"""
    done = run_python("-c", script, cwd=ROOT)
    assert (done.code, done.out, BY_PART in done.err) == (0, "1\n", True), done.err
