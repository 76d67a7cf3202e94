"""Each fast path is taken where it can be, and gives what its plain twin gives."""

import os
import platform
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds import ScitfdsError
from scitfds.loading import fast_paths
from scitfds.loading.kernels import direct
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.placement import DIRECT_BYTES
from scitfds.loading.sources.text import with_strings
from scitfds.storage.dataset import open_records
from scitfds.storage.indexing import RecordIndex
from scitfds.storage.records import Selection, Stretch
from scitfds.storage.selecting import select
from scitfds.storage.stores import LocalStore
from scitfds.transforms import Log1p
from tests import builders
from tests.support import assert_same_bits, run_python

SHAPES = {"a": DIRECT_BYTES + 1, "counts": direct.PIECE_BYTES + 77, "z": DIRECT_BYTES // 4}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Arrays that are read directly, between small features of varying size."""
    rng = np.random.default_rng(0)
    columns = {
        "a": rng.integers(0, 256, (6, SHAPES["a"]), "u1"),
        "counts": rng.poisson(5, (6, SHAPES["counts"])).astype("i2"),
        "z": rng.random((6, SHAPES["z"]), "f4"),
        "id": 99 ** np.arange(6),
        "note": np.array([b"x" * 15_000 * n for n in range(6)], object),
    }
    features = {
        "a": tfds.features.Tensor(shape=(SHAPES["a"],), dtype=np.uint8, encoding="bytes"),
        "counts": tfds.features.Tensor(shape=(SHAPES["counts"],), dtype=np.int16, encoding="bytes"),
        "z": tfds.features.Tensor(shape=(SHAPES["z"],), dtype=np.float32),
        "id": np.int64,
        "note": tfds.features.Text(),
    }
    rows = [{name: values[n] for name, values in columns.items()} for n in range(6)]
    made = builders.make(tmp_path_factory.mktemp("large"), features, {"train": rows}, ordered=True)
    return Path(builders.prepare(made, num_shards=2).data_dir), columns


def test_the_fast_paths_of_this_machine_are_taken():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("which are available is known only for Linux on x86-64")
    taken = fast_paths.on_this_machine()
    assert taken.pop("AVX2 lookup") == ("avx2" in Path("/proc/cpuinfo").read_text().split())
    assert taken == dict.fromkeys(taken, True)


def test_without_any_of_them_the_values_are_the_same(large, tmp_path):
    script = """
import ctypes, sys
import numpy as np, numba

class WithoutSymbols:
    def __init__(self, *_):
        pass

ctypes.CDLL = WithoutSymbols
import scitfds
from scitfds.loading import fast_paths
from scitfds.loading.kernels import lookup

assert not any(fast_paths.on_this_machine().values())
codes, table = np.arange(2**21, dtype="u2") % 20, np.arange(2**16, dtype="u4")[::-1].copy()
lookup.look_up(codes, table, out := np.empty(len(codes), "u4"))
assert (out == table[codes]).all()
(batch,) = scitfds.batches(sys.argv[1], batch_size=6, features=["id", "note"])
print(batch["id"].tolist())
"""
    plain_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    outcome = run_python("-c", script, large[0], env=os.environ | plain_cpu)
    assert outcome.out.strip() == str(large[1]["id"].tolist()), outcome.err


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_large_arrays_go_straight_into_the_batch(large, monkeypatch, dtype):
    folder, columns = large
    poured, read = {}, direct.read_frames
    monkeypatch.setattr(
        direct, "read_frames", lambda *a: read(*a) or poured.update({id(a[-2]): a[-2]})
    )
    options = {"transforms": {"counts": Log1p()}, "dtype": {"counts": dtype}}
    (batch,) = scitfds.batches(folder, batch_size=6, **options)
    logs = np.log1p(columns["counts"].astype("f8")).astype("f4").astype(dtype)
    for name, values in {**columns, "counts": logs}.items():
        assert_same_bits(batch[name], values)
    assert np.hstack([*poured.values()]).sum(axis=1).tolist() == [6, 6, 0, 0, 6]


class MemoryStore:
    """A `ByteStore` that has no files to read directly."""

    is_local, costs_requests, inner = False, False, None

    def __init__(self, paths):
        self.paths, self._contents = paths, [np.fromfile(path, "u1") for path in paths]

    def local(self, ranges):
        return None

    def fill(self, ranges, buffer, faults):
        for file, offset, size, place in zip(*ranges, strict=True):
            buffer[place : place + size] = self._contents[file][offset : offset + size]


def test_any_byte_store_gives_the_same_batch(large):
    stored = open_records(large[0])
    index = select(stored, "train").stretches[0].index
    index.store = MemoryStore(index.store.paths)
    rows = np.array([5, 0, 3, 3])
    batch = Decoder(Selection([Stretch(index, 0, 6)]), stored.features).read(rows)
    for feature in stored.features:
        assert_same_bits(with_strings(batch[feature.name]), large[1][feature.name][rows])


def test_a_direct_read_sees_any_flipped_bit_and_any_cut(large, tmp_path):
    stored = open_records(large[0])
    index = RecordIndex.scanned(stored.splits["train"].paths[:1])
    content, path = np.fromfile(index.store.paths[0], "u1"), tmp_path / "shard"
    end = int(index.offsets[1])
    places = [*range(70), *np.random.default_rng(0).integers(0, end, 60), *range(end - 8, end)]
    for place in places:
        flipped = content[:end].copy()
        flipped[place] ^= 1 << place % 8
        for spoiled, cause in ((flipped, "corrupt"), (content[:place], "truncated")):
            spoiled.tofile(path)
            index.store = LocalStore([str(path)])
            decoder = Decoder(Selection([Stretch(index, 0, 1)]), stored.features)
            assert decoder.is_direct
            with pytest.raises(ScitfdsError, match=f"record 0 .*{cause}"):
                decoder.read(np.arange(1))


@pytest.mark.parametrize(("budget", "reads"), [(1 << 20, 103), (1000, 309)])
def test_a_split_that_fits_the_budget_is_read_once(batches, ids, monkeypatch, budget, reads):
    truth, rows, read = ids(shuffle=True, epochs=3), [], Selection.read
    monkeypatch.setattr(Selection, "read", lambda s, r, *a: rows.extend(r) or read(s, r, *a))
    looped = batches(shuffle=True, features=["id", "x"], memory_budget=budget)
    loaded = [batch for _ in range(3) for batch in looped]
    assert [batch["id"].tolist() for batch in loaded] == truth
    assert all((batch["x"][:, 0, 0] == batch["id"]).all() for batch in loaded)
    assert len(rows) == reads
