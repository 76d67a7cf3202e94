"""Two builds with files of equal size, behind nginx and behind a server that sends no validator."""

import contextlib
import os
import shutil

import numpy as np
import pytest

import scitfds
from scitfds import ScitfdsError
from scitfds.storage.dataset import open_records
from scitfds.storage.locating import path_of
from scitfds.storage.parts import read_parts
from scitfds.storage.selecting import select
from scitfds.storage.tfrecord import framing
from tests.remote import servers
from tests.two_builds import (
    KINDS,
    READERS,
    are_of,
    build_pairs,
    shards_in,
    values,
    without_checksums,
)


class _Handler(servers._Handler):
    def send_header(self, name, value):
        if name.lower() not in ("etag", "last-modified"):
            super().send_header(name, value)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return build_pairs(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(params=["nginx", "no validator"])
def served(request, own, web):
    """A version's folder, and its URL."""
    if request.param == "no validator":
        web.RequestHandlerClass = _Handler
    (folder := own[0] / "data/made/1.0.0").mkdir(parents=True)
    return folder, f"{own[1]}/made/1.0.0"


def upload(paths, folder):
    """All within one second, which is all that nginx tells apart."""
    for path in paths:
        os.utime(shutil.copy(path, folder), (1e9, 1e9))


@pytest.mark.parametrize("kind", KINDS)
def test_an_upload_in_any_order(pairs, served, kind, tmp_path):
    (old, new), (folder, url), rng = pairs[kind], served, np.random.default_rng(len(kind))
    ways = [{}, {"cache_dir": tmp_path}, {"cache_dir": tmp_path / "small", "cache_size": 999}]
    upload(old.iterdir(), folder)
    assert are_of(READERS["shuffled"](url, cache_dir=tmp_path), values(kind, 0))
    changed = [p for p in sorted(new.iterdir()) if p.read_bytes() != (old / p.name).read_bytes()]
    for turn, path in enumerate(rng.permutation(changed)):
        upload([path], folder)
        for reader in ("shuffled", "columns"):
            with contextlib.suppress(ScitfdsError):
                found = READERS[reader](url, **ways[turn % 3])
                assert are_of(found, values(kind, 0)) or are_of(found, values(kind, 1))
    for way in ways:
        assert are_of(READERS["shuffled"](url, **way), values(kind, 1))


@pytest.mark.parametrize("kind", ["tiny", "parted"])
def test_an_upload_during_an_epoch(pairs, served, kind):
    (old, new), (folder, url) = pairs[kind], served
    upload(old.iterdir(), folder)
    options = {"batch_size": 1, "threads": 1, "prefetch": 0, "memory_budget": 1}
    next(batches := iter(scitfds.batches(url, **options)))
    upload(new.iterdir(), folder)
    with pytest.raises(ScitfdsError, match="another build"):
        for batch in batches:
            assert batch["e"] == values(kind, 0)["e"][batch["id"]]


@pytest.mark.parametrize("kind", ["tiny", "parted"])
@pytest.mark.parametrize("is_writable", [True, False])
def test_a_copy_of_another_build_is_mended_or_passed_by(
    pairs, served, kind, is_writable, tmp_path, monkeypatch
):
    (old, new), (folder, url) = pairs[kind], served
    upload([*new.iterdir(), *shards_in(old)], folder)
    with pytest.raises(ScitfdsError, match="another build"):
        list(scitfds.batches(url, batch_size=999, cache_dir=tmp_path))
    upload(new.iterdir(), folder)
    if not is_writable:
        monkeypatch.setattr("scitfds.storage.caching.CachedStore.mend", lambda *_: None)
    assert are_of(READERS["shuffled"](url, cache_dir=tmp_path), values(kind, 1))


def test_a_copy_of_an_older_dataset_is_hashed(pairs, served, web, tmp_path):
    (old, new), (folder, url) = pairs["long"], served
    new = without_checksums(shutil.copytree(new, tmp_path / "new"))
    upload([*new.iterdir(), *shards_in(old)], folder)
    READERS["in order"](url, cache_dir=tmp_path / "cache")
    upload(new.iterdir(), folder)
    for fetches in (3, 0):
        web.fetched()
        assert are_of(READERS["in order"](url, cache_dir=tmp_path / "cache"), values("long", 1))
        assert len(web.fetched()) == fetches


@pytest.mark.parametrize("served", ["no validator"], indirect=True)
def test_nothing_is_kept_of_plain_shards_that_cannot_be_told_apart(pairs, served, tmp_path):
    folder, url = served
    for seed, built in enumerate(pairs["long"]):
        upload((path for path in built.iterdir() if "scitfds_" not in path.name), folder)
        for reader in ("in order", "statistics"):
            assert are_of(READERS[reader](url, cache_dir=tmp_path), values("long", seed))


@pytest.mark.parametrize("served", ["nginx"], indirect=True)
def test_a_part_of_a_record_costs_its_block_and_two_sums(pairs, served, web):
    (old, new), (folder, url) = pairs["parted"], served
    upload(old.iterdir(), folder)
    selection = select(open_records(path_of(url)), "train")
    assert [n for _, path, n in web.requests if "checksums" in path] == [136 + 4 * 12]
    web.fetched()
    bounds = np.array([[0], [5000], [5100]])
    record = next(framing.read_records(shards_in(old)[0]))
    assert read_parts(selection, *bounds).as_bytes() == [record[5000:5100]]
    assert [size for *_, size in web.requests] == [8, 4096]
    upload(shards_in(new), folder)
    with pytest.raises(ScitfdsError, match="another build"):
        read_parts(selection, *bounds)
