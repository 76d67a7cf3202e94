"""`cache_dir`, in front of a server and of a folder."""

import errno
import gc
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import scitfds
from scitfds import ScitfdsError, ScitfdsWarning
from tests.planning.helpers import write
from tests.remote.conftest import SIZES, build

MIB = 1 << 20


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def shard_bytes(root, name):
    return sum(path.stat().st_size for path in root.glob(f"data/{name}/1.0.0/*tfrecord*"))


@pytest.mark.parametrize("name", SIZES)
def test_a_second_epoch_fetches_nothing(web, same, cache, root, name):
    batches = same(name, f"{web.url}/data", cache_dir=cache)
    assert sum(web.fetched()) == shard_bytes(root, name)
    list(batches)
    same(name, f"{web.url}/data", cache_dir=cache, seed=1)
    scitfds.columns(name, features=["id"], data_dir=f"{web.url}/data", cache_dir=cache)
    assert not web.fetched()


def test_a_folder_is_cached_too(own, same, cache):
    folder, _ = own
    build(folder, "rows", *SIZES["medium"])
    truth = shutil.copytree(folder / "data", folder / "truth")
    same("rows", folder / "data", truth, cache_dir=cache)
    (shard,) = folder.glob("data/rows/1.0.0/*tfrecord*")
    stat = shard.stat()
    with open(shard, "r+b") as file:
        file.write(bytes(stat.st_size))
    os.utime(shard, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    same("rows", folder / "data", truth, cache_dir=cache, seed=1)


@pytest.fixture
def no_collector():
    """A loader must let go of its room as soon as it is dropped."""
    gc.disable()
    yield
    gc.enable()


def test_it_stays_under_its_size(web, same, cache, root, no_collector):
    url, options = f"{web.url}/data", {"cache_dir": cache, "memory_budget": MIB}
    cache.mkdir()
    (cache / "mine.copy").write_text("not the cache's")
    in_use = same("medium", url, **options, cache_size=7 * MIB)
    assert 6 * MIB < size_of(cache) <= 7 * MIB
    same("large", url, **options, cache_size=7 * MIB)
    web.fetched()
    list(in_use)
    assert sum(web.fetched()) < shard_bytes(root, "medium") - 5.5 * MIB
    del in_use
    same("small", url, **options, cache_size=5 * MIB)
    assert shard_bytes(root, "small") < size_of(cache) <= 5 * MIB
    same("small", url, cache_dir=cache, cache_size=3 * MIB)
    assert size_of(cache) <= 3 * MIB and (cache / "mine.copy").exists()


DAMAGE = {
    "flipped": lambda content: content[:999] + bytes(50) + content[1049:],
    "cut": lambda content: content[: len(content) // 2],
    "ones": lambda content: b"\1" * len(content),
    "longer": lambda content: content * 2,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["small", "medium"])
def test_a_damaged_copy_is_fetched_again(web, same, cache, name, damage):
    options = {"cache_dir": cache, "transforms": {"x": scitfds.transforms.Log1p()}}
    same(name, f"{web.url}/data", **options)
    (copy,) = cache.glob("*.copy")
    copy.write_bytes(DAMAGE[damage](copy.read_bytes()))
    same(name, f"{web.url}/data", **options)
    web.fetched()
    same(name, f"{web.url}/data", **options)
    assert not web.fetched()


def test_a_replaced_dataset_is_not_served_but_an_appended_one_is(own, web, same, cache):
    folder, url = own
    for seed in (0, 1):
        build(folder, "rows", 50, 8, seed, overwrite=True)
        same("rows", url, folder / "data", cache_dir=cache)
    arrays = {"id": np.arange(2), "x": np.ones((2, 8), "f4"), "label": np.arange(2)}
    source = write(folder / "sources/rows/zero.h5", arrays).parent
    options = {"per": "row", "keep_order": True, "label": "label", "append": True}
    scitfds.convert(source, name="rows", data_dir=folder / "data", **options)
    web.fetched()
    same("rows", url, folder / "data", cache_dir=cache)
    assert web.fetched() == [max(folder.glob("data/rows/1.1.0/*tfrecord*")).stat().st_size]


def test_ranks_share_it_and_one_may_be_killed(web, same, cache, root):
    script = f"""
import scitfds
list(scitfds.batches("large", data_dir="{web.url}/data", batch_size=3, cache_dir={str(cache)!r}))
"""
    stalled = threading.Event()

    def stall_the_third(method, path):
        if method == "GET" and sum("tfrec" in path for _, path, _ in web.requests) > 2:
            return stalled.set() or "stall"

    web.fault = stall_the_third
    with subprocess.Popen([sys.executable, "-c", script.replace("=3", "=1, threads=1")]) as rank:
        assert stalled.wait(120)
        rank.send_signal(signal.SIGKILL)
    web.fault = lambda *_: None
    web.fetched()
    with subprocess.Popen([sys.executable, "-c", script]) as rank:
        while not any("offsets" in path for _, path, _ in web.requests):
            assert rank.poll() is None and not web.ended.wait(0.01)
        same("large", f"{web.url}/data", cache_dir=cache)
    assert rank.returncode == 0 and sum(web.fetched()) <= shard_bytes(root, "large")


def test_reading_goes_on_if_the_cache_fails(web, same, cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    batches = scitfds.batches("medium", data_dir=f"{web.url}/data", batch_size=9, cache_dir=cache)
    shutil.rmtree(cache)
    with pytest.warns(ScitfdsWarning, match="Reading on without it"):
        assert np.concatenate([batch["id"] for batch in batches]).tolist() == [*range(60)]
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.warns(ScitfdsWarning, match="No space left"):
        same("medium", f"{web.url}/data", cache_dir=cache)


def test_mistakes(root):
    for options, cause in [
        ({"cache_size": MIB}, "needs cache_dir"),
        ({"cache_dir": root / "x", "cache_size": "1GB"}, "cache_size must be"),
        ({"cache_dir": root / "sources/small/rows.h5"}, "Choose another cache_dir"),
    ]:
        with pytest.raises(ScitfdsError, match=cause):
            scitfds.data_source("small", data_dir=root / "data", **options)
