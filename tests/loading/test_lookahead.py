"""Asking a cold disk for the bytes ahead changes nothing but the time."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from scitfds.storage import page_cache


@pytest.mark.parametrize("is_warm", [False, True])
def test_only_a_cold_disk_is_asked_and_for_what_comes_next(batches, monkeypatch, is_warm):
    options = {"shuffle": True, "memory_budget": 999, "threads": 1, "features": ["id"]}
    truth, asked = list(batches(**options)), []
    monkeypatch.setattr(page_cache, "holds", lambda *_: is_warm)
    monkeypatch.setattr(page_cache.Warmer, "start", lambda _, *ranges: asked.append(ranges))
    monkeypatch.setattr("scitfds.loading.lookahead._MOST_RECORDS", 40)
    np.testing.assert_equal(list(batches(**options)), truth)
    places = [
        (file, at) for files, offsets, _ in asked for file, at in zip(files, offsets, strict=True)
    ]
    assert len(set(places[:93])) == (0 if is_warm else 93)


def test_what_is_asked_for_reaches_the_page_cache(tmp_path):
    size = 9 << 20
    Path(path := tmp_path / "shard").write_bytes(bytes(size))
    with open(path, "rb") as file:
        os.fsync(fd := file.fileno())
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        if page_cache.holds(fd, 0):
            pytest.skip("this file system does not say what is cached")
        page_cache.Warmer([str(path)], size).start(*np.array([[0], [5 << 20], [100]]))
        # Looking at a place fetches it, so each is looked at once.
        places = (at for at in range(6 << 20, 8 << 20, 64 << 10) if not time.sleep(0.1))
        assert any(page_cache.holds(fd, at) for at in places)
