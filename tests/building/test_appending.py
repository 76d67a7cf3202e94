"""Adding sources to a converted dataset, or to one of a user's own builder."""

import errno
import functools
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds import ScitfdsError
from scitfds.building import workspace
from scitfds.storage.records import RecordIndex, Selection
from tests.builders import Series, parts_read, prepare, write_series
from tests.planning.helpers import write
from tests.support import ROOT, run_python, stock_examples

ROWS = 10


class Site:
    """An instrument's folder of daily files, and the dataset made of it."""

    def __init__(self, folder, cli):
        self.source, self.data, self.cli = folder / "source", folder / "data", cli

    def day(self, number, name=None, attributes=None, **arrays):
        ids = number * ROWS + np.arange(ROWS)
        arrays = {"id": ids, "x": np.outer(ids, [1.0, 0.5, 2]), **arrays}
        return write(self.source / (name or f"day_{number}.h5"), arrays, attributes)

    def convert(self, source=None, **options):
        return scitfds.convert(source or self.source, name="days", data_dir=self.data, **options)

    def values(self, version, feature="id"):
        """By split, in stored order, as stock TFDS reads them."""
        folder = self.data / "days" / version
        splits = tfds.builder_from_directory(folder).info.splits
        return {s: [one[feature].tolist() for one in stock_examples(folder, s)] for s in splits}

    def files(self):
        paths = (path for path in self.data.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}

    def verify(self, name="days"):
        done = self.cli("verify", name, "--data_dir", self.data, "--manual_dir", self.source)
        assert "every value matches" in done.out, done

    def refusal(self, source=None, **options):
        before = self.files()
        with pytest.raises(ScitfdsError, match="--overwrite") as caught:
            self.convert(source, append=True, **options)
        assert self.files() == before
        return str(caught.value)


@pytest.fixture
def site(tmp_path, cli):
    site = Site(tmp_path, cli)
    site.day(1), site.day(2)
    return site


def scramble(*paths):
    """Any read past their signatures would fail, yet they look unchanged."""
    for path in paths:
        stat = path.stat()
        path.write_bytes(path.read_bytes()[:8].ljust(stat.st_size, b"\1"))
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_the_next_version_shares_the_old_shards(site):
    site.convert()
    before, old = site.files(), site.values("1.0.0")["train"]
    running = iter(scitfds.batches("days", data_dir=site.data, batch_size=2, prefetch=0))
    seen = [next(running)["id"]]
    site.day(3)
    stale = site.cli("convert", site.source, "--name", "days", "--data_dir", site.data)
    assert stale.code == 1 and "day_3.h5 is new" in stale.err and "--append" in stale.err
    done = site.cli("convert", site.source, "--name", "days", "--data_dir", site.data, "--append")
    assert done.code == 0, done.err
    assert before.items() <= site.files().items()
    assert np.concatenate([*seen, *(batch["id"] for batch in running)]).tolist() == old
    new = site.values("1.1.0")["train"]
    assert new[:20] == old and sorted(new[20:]) == list(range(30, 40))
    first, second = (min(site.data.glob(f"days/{v}/*tfrecord*")) for v in ("1.0.0", "1.1.0"))
    assert first.samefile(second)
    site.verify()
    site.verify("days:1.0.0")


def test_names_open_the_right_version(site, monkeypatch):
    site.convert()
    for number in range(3, 13):  # 1.10.0 sorts before 1.9.0 as text
        site.day(number)
        grown = site.convert(append=True)
    assert str(grown.version) == "1.10.0" and grown.info.splits["train"].num_examples == 120
    monkeypatch.delattr(RecordIndex, "scanned")  # the stored offsets must serve
    for name, count in ("days", 120), ("days:1.0.0", 20), ("days:1.2.0", 40):
        assert len(tfds.load(name, split="train", data_dir=site.data)) == count
        (batch,) = scitfds.batches(name, data_dir=site.data, batch_size=200, origin=True)
        assert sorted(batch["id"]) == list(range(10, 10 + count))
        assert batch["origin_file"].tolist() == [b"day_%d.h5" % (n // ROWS) for n in batch["id"]]
        assert batch["origin_row"].tolist() == (batch["id"] % ROWS).tolist()
    for old in site.data.glob("days/1.?.0"):
        shutil.rmtree(old)
    site.verify()
    site.day(13)
    assert str(site.convert(append=True).version) == "1.11.0"


def test_nothing_new_writes_nothing_and_a_plain_build_reuses_the_newest(site, capsys):
    assert str(site.convert(append=True).version) == "1.0.0"
    site.day(3)
    site.convert(append=True)
    before, touched = site.files(), (site.data / "days").stat().st_mtime_ns
    for options, said in ({"append": True}, "Nothing to append"), ({}, "Reusing"):
        capsys.readouterr()
        assert str(site.convert(**options).version) == "1.1.0"
        assert said in capsys.readouterr().err
    assert site.files() == before and (site.data / "days").stat().st_mtime_ns == touched


def test_overwrite_replaces_the_newest_version_alone(site):
    site.convert()
    before = site.files()
    site.day(3)
    site.convert(append=True)
    site.day(1, id=np.arange(ROWS))
    assert str(site.convert(overwrite=True).version) == "1.1.0"
    assert sorted(site.values("1.1.0")["train"]) == [*range(10), *range(20, 40)]
    assert before.items() <= site.files().items()
    site.day(4)
    assert str(site.convert(append=True).version) == "1.2.0"
    site.verify()
    assert "without --overwrite" in site.refusal(overwrite=True)


@pytest.mark.parametrize("options", [{}, {"steps": True, "per": "file"}, {"carry": "@date"}])
def test_old_files_are_not_read(site, options):
    def day(number):
        return site.day(number, attributes={"/": {"date": f"May {number}", "site": "north"}})

    old = day(1), day(2)
    site.convert(**options)
    scramble(*old)
    day(3)
    metadata = dict(site.convert(append=True, **options).info.metadata.items())
    day(1), day(2)
    whole = scitfds.convert(site.source, name="whole", data_dir=site.data, **options)
    assert metadata == dict(whole.info.metadata.items())
    rows = [stock_examples(folder) for folder in (site.data / "days/1.1.0", whole.data_dir)]
    np.testing.assert_equal(*(sorted(some, key=lambda row: row["id"]) for some in rows))


@pytest.mark.parametrize("more", [{}, {"split_by": "id"}, {"steps": True, "per": "file"}])
def test_no_example_changes_its_split(site, more):
    options = {"splits": {"train": 0.75, "test": 0.25}, **more}
    site.convert(**options)
    for minor, number in enumerate([3, 4]):
        site.day(number)
        site.convert(append=True, **options)
        old, new = site.values(f"1.{minor}.0"), site.values(f"1.{minor + 1}.0")
        assert all(new[split][: len(old[split])] == old[split] for split in old)
    assert sorted(new["train"] + new["test"]) == list(range(10, 50))
    site.verify()
    whole = scitfds.convert(site.source, name="whole", data_dir=site.data, **options)
    in_test = [row["id"] for row in stock_examples(whole.data_dir, "test")]
    assert len(new["test"]) == len(in_test)
    assert "split_by" not in more or set(new["test"]) == set(in_test)


def test_single_examples_fill_the_smaller_split_too(site):
    options = {"per": "file", "splits": {"train": 0.75, "test": 0.25}}
    site.convert(**options)
    for number in range(3, 9):
        site.day(number)
        splits = site.convert(append=True, **options).info.splits
    assert (splits["train"].num_examples, splits["test"].num_examples) == (6, 2)


def test_a_file_named_for_a_split_goes_there_whole(site):
    options = {"splits": {"train": 0.5, "validation": 0.5}}
    site.convert(**options)
    site.day(3, "test_3.h5")
    site.convert(append=True, **options)
    assert sorted(site.values("1.1.0")["test"]) == list(range(30, 40))
    site.verify()


def test_order_is_kept_and_windows_follow_the_clock(site, capsys):
    options = {"keep_order": True, "splits": {"train": 0.5, "test": 0.5}}
    site.convert(**options)
    site.day(3)
    site.convert(append=True, **options)
    assert "go to 'test'" in capsys.readouterr().err
    assert site.values("1.1.0") == {"train": [*range(10, 20)], "test": [*range(20, 40)]}
    batches = functools.partial(scitfds.batches, "days", "test", data_dir=site.data, batch_size=99)
    for clock, lost in ({"time": "id", "step": 1}, ()), ({}, (28, 29)):
        (batch,) = batches(windows=scitfds.Windows(2, 1, **clock))
        assert batch["past"]["id"][:, 0].tolist() == [n for n in range(20, 38) if n not in lost]
    site.day(0), site.day(4)
    assert "day_0.h5: it cannot be appended: it belongs before" in site.refusal(**options)


@pytest.mark.parametrize(("first", "then"), [("12", "213"), ("21", "123"), ("214", "2413")])
def test_old_files_keep_their_order(site, first, then):
    site.day(3), site.day(4)
    before, after = ([site.source / f"day_{n}.h5" for n in days] for days in (first, then))
    site.convert(before, keep_order=True)
    assert "order of its files has changed" in site.refusal(after, keep_order=True)
    site.convert([*before, after[-1]], keep_order=True, append=True)
    assert site.values("1.1.0")["train"][::ROWS] == [int(n) * ROWS for n in f"{first}3"]


def test_classes_keep_their_numbers(site):
    def kinds(*names):
        enum = h5py.enum_dtype({name: code for code, name in enumerate(names)}, "i1")
        return np.resize(np.arange(len(names)), ROWS).astype(enum)

    site.day(1, kind=kinds("e", "mu")), site.day(2, kind=kinds("tau"))
    names = site.convert(label="kind").info.features["kind"].names
    site.day(0, kind=kinds("tau", "e"))
    assert site.convert(label="kind", append=True).info.features["kind"].names == names
    pairs = zip(*(site.values("1.1.0", name)["train"] for name in ("id", "kind")), strict=True)
    found = [names[kind] for _, kind in sorted(pairs)]
    assert found == ["tau", "e"] * 5 + ["e", "mu"] * 5 + ["tau"] * 10
    site.verify()
    site.day(3, kind=kinds("e")), site.day(4, kind=kinds("pi")), site.day(5, kind=kinds("e"))
    assert "day_4.h5: it cannot be appended" in site.refusal(label="kind")


def test_a_table_keeps_its_wider_types(site):
    source = site.source.parent / "tables"
    source.mkdir()
    pd.DataFrame({"id": [1, 2], "x": [0.5, 1.5]}).to_csv(source / "a.csv", index=False)
    site.convert(source, keep_order=True)
    (source / "b.csv").write_text("id;x\n\n3;7\n4;8\n")
    site.convert(source, keep_order=True, append=True)
    assert site.values("1.1.0", "x") == {"train": [0.5, 1.5, 7.0, 8.0]}
    (source / "c.csv").write_text("id,x\n4.5,1\n")
    assert "c.csv: it cannot be appended" in site.refusal(source, keep_order=True)


FAULTS = {
    "changed": (lambda site: site.day(2, id=np.arange(ROWS)), "day_2.h5 has changed"),
    "gone": (lambda site: (site.source / "day_1.h5").unlink(), "day_1.h5 is gone"),
    "type": (lambda site: site.day(4, x=np.ones((ROWS, 3), "f4")), "day_4.h5: it cannot"),
    "shape": (lambda site: site.day(4, x=np.ones((ROWS, 4))), "day_4.h5: it cannot"),
    "more": (lambda site: site.day(4, y=np.ones(ROWS)), "day_4.h5: it cannot"),
    "units": (lambda site: site.day(4, attributes={"x": {"units": "m"}}), "day_4.h5: it cannot"),
    "packed": (lambda site: site.day(4, attributes={"x": {"gain": 2}}), "day_4.h5: it"),
    "link": (lambda site: site.day(4, x=h5py.ExternalLink("day_1.h5", "x")), "day_4.h5: it"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_refusals_name_the_file(site, fault):
    site.convert()
    site.day(3), site.day(5)
    FAULTS[fault][0](site)
    assert FAULTS[fault][1] in site.refusal()


def test_other_axes_and_options_are_refused(site):
    for number in (1, 2):
        site.day(number, wavelength=[4.0, 5, 6])
    site.convert()
    site.day(3, wavelength=[4.0, 5, 7])
    assert "wavelength" in site.refusal()
    assert "option label has changed" in site.refusal(label="id")


def test_a_file_without_rows_is_recorded(site):
    site.convert()
    site.day(3, id=np.arange(0), x=np.ones((0, 3)))
    site.convert(append=True)
    assert site.values("1.1.0") == site.values("1.0.0")
    site.convert()
    site.verify()


def test_new_folders_may_lie_beside_the_old(site):
    site.day(7, "may/run.h5")
    options = {"source": str(site.source / "*/*.h5"), "carry": "file"}
    site.convert(**options)
    site.day(8, "june/run.h5")
    with pytest.raises(ScitfdsError, match="--append"):
        site.convert(**options)
    site.convert(append=True, **options)
    site.convert(**options)
    found = scitfds.columns("days", features=["origin_file"], data_dir=site.data)
    assert found["origin_file"].tolist() == [b"may/run.h5"] * 10 + [b"june/run.h5"] * 10
    site.verify()


def test_kept_statistics_read_only_the_new_shards(site, monkeypatch):
    site.convert()
    scitfds.statistics("days", data_dir=site.data)
    site.day(3)
    site.convert(append=True)
    read, stock = set(), Selection.read

    def spy(self, indices, *more):
        read.update(indices.tolist())
        return stock(self, indices, *more)

    monkeypatch.setattr(Selection, "read", spy)
    found = scitfds.statistics("days", data_dir=site.data)["id"]
    assert read == set(range(20, 30))
    assert (found.mean, found.std) == pytest.approx((24.5, np.arange(30).std()))


def test_shards_are_copied_where_there_are_no_hard_links(site, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    site.convert()
    (site.data / "days/1.0.0/scitfds_offsets-train.npy").unlink()
    site.day(3)
    monkeypatch.setattr(os, "link", refuse)
    site.convert(append=True)
    assert all(path.stat().st_nlink == 1 for path in site.files())
    site.verify()


def test_two_appends_at_once_give_one_version(site):
    site.convert()
    site.day(3)
    with ThreadPoolExecutor(2) as pool:
        built = list(pool.map(lambda _: site.convert(append=True), range(2)))
    assert [str(builder.version) for builder in built] == ["1.1.0"] * 2
    assert len(site.values("1.1.0")["train"]) == 30


def test_a_killed_append_resumes(tmp_path, capsys, monkeypatch):
    source, data = tmp_path / "source", tmp_path / "data"
    held = pickle.dumps(prepare(Series(data_dir=data), write_series(source, 2)))
    before = {path: path.read_bytes() for path in (data / "series/1.0.0").iterdir()}
    for number in (2, 3, 4):
        write(source / f"{number}.h5", {"x": np.full((20, 64), float(number))})
    (source / "die_at_3").write_text("SIGKILL")
    script = f"""
from tests.builders import *
prepare(Series(data_dir={str(data)!r}), {str(source)!r}, workers=1, append=True)
"""
    assert run_python("-c", script, cwd=ROOT).code == -9
    assert str(prepare(Series(data_dir=data)).version) == "1.0.0"
    parts_read(source)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workspace.Workspace, "publish", interrupt)
        prepare(Series(data_dir=data), source, append=True)
    assert parts_read(source) == [3, 4]
    capsys.readouterr()
    grown = prepare(Series(data_dir=data), source, append=True)
    assert "Resuming" in capsys.readouterr().err and parts_read(source) == []
    counts = {name: split.num_examples for name, split in grown.info.splits.items()}
    assert counts == {"train": 60, "test": 40}
    assert {path: path.read_bytes() for path in before} == before
    assert sorted(os.listdir(data / "series")) == ["1.0.0", "1.1.0", "scitfds_versions.json"]
    assert str(pickle.loads(held).version) == "1.0.0"
    assert str(Series(data_dir=data).version) == "1.1.0"


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("appends", [1, 2])
def test_tfds_build_overwrite_leaves_the_older_versions(tmp_path, appends):
    from tensorflow_datasets.scripts.cli.build import _make_builder

    source, data = write_series(tmp_path / "source", 2), tmp_path / "data"
    prepare(Series(data_dir=data), source)
    for number in range(appends):
        older = {path: path.read_bytes() for path in data.glob("series/1.*/*")}
        shutil.copy(source / "0.h5", source / f"{2 + number}.h5")
        prepare(Series(data_dir=data), source, append=True)
    builder = _make_builder(Series, overwrite=True, fail_if_exists=False, data_dir=data)
    prepare(builder, source, overwrite=True)
    assert {path: path.read_bytes() for path in older} == older
    newest = Series(data_dir=data)
    assert str(newest.version) == str(builder.version) == f"1.{appends}.0"
    assert newest.info.splits.total_num_examples == 20 * (2 + appends)


def test_a_later_version_of_the_code_does_not_take_appended_data(tmp_path, monkeypatch):
    source, data = write_series(tmp_path / "source", 2), tmp_path / "data"
    prepare(Series(data_dir=data), source)
    shutil.copy(source / "0.h5", source / "2.h5")
    prepare(Series(data_dir=data), source, append=True, plain=True)
    monkeypatch.setattr(Series, "VERSION", tfds.core.Version("1.1.0"))
    with pytest.raises(ScitfdsError, match="VERSION has changed"):
        prepare(Series(data_dir=data), source)
    prepare(Series(data_dir=data), source, overwrite=True)
    monkeypatch.undo()
    assert Path(Series(data_dir=data).data_dir).name == "1.0.0"
