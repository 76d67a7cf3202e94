"""Features that a whole split lacks: nothing is made up, and the other splits are as usual."""

import h5py
import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.errors import SourceError, UsageError
from tests.planning.helpers import numbers, planned, texts, write
from tests.planning.offered import offered


def scenes(root, masked=("train",), splits=("train", "val", "test")):
    for split in splits:
        for n in range(1, 4):
            write(root / split / "img" / f"scene_{n}.h5", {"img": np.full((6, 6, 2), n, "f8")})
            if split in masked:
                mask, said = {"mask": np.full((6, 6), n, "u1")}, {"mask": {"units": "m", "area": n}}
                write(root / split / "mask" / f"mask_{n}.h5", mask, said)
    return root


def by_every_loader(dataset, split, **options):
    yield next(iter(scitfds.batches(dataset, split, batch_size=9, **options)))
    for engine in ("indexed", "graph")[: 1 + hasattr(dataset, "data_dir")]:
        loaded = scitfds.load(dataset, split, batch_size=9, engine=engine, **options)
        yield next(iter(scitfds.as_numpy(loaded)))


def test_masks_only_in_train(tmp_path, offers):
    stored = offers(scenes(tmp_path / "in"), "--beside")
    assert stored.counts == {"train": 3, "validation": 3, "test": 3}
    stored.assert_holds(("mask", "train"), [np.full((6, 6), n, "u1") for n in (1, 2, 3)])
    assert [mask.shape for mask in stored["mask", "test"]] == [(0, 6)] * 3
    assert [area.size for area in stored["mask@area", "test"]] == [0] * 3
    opened = scitfds.open(tmp_path / "in", beside=True, per="file")
    for dataset in (stored.builder, opened):
        for batch in by_every_loader(dataset, "train"):
            assert batch["mask"].shape == (3, 6, 6) and batch["mask@area"].tolist() == [1, 2, 3]
            np.testing.assert_array_equal(batch["mask"], batch["img"][..., 0])
        for split in ("test", "train+validation"):
            assert [sorted(batch) for batch in by_every_loader(dataset, split)][-1] == [
                "file",
                "img",
            ]
        with pytest.raises(UsageError, match="only those of train do"):
            scitfds.batches(dataset, "test", batch_size=1, labels="mask")
        described = scitfds.info(dataset).features["mask"]
        assert (described.shape, described.units) == ((6, 6), "m")
        assert scitfds.data_source(dataset, "train")[1]["mask"].shape == (6, 6)
        assert "mask" not in scitfds.statistics(dataset, "test")


def test_a_mask_that_only_some_files_lack_is_an_error(tmp_path):
    (scenes(tmp_path) / "train/mask/mask_2.h5").unlink()
    with pytest.raises(SourceError, match=r"train/img/scene_2\.h5: no file like"):
        planned(tmp_path, beside=True, per="file")


def test_an_append_cannot_give_stored_examples_their_masks(tmp_path, convert, cli):
    options = {"name": "s", "beside": True, "per": "file"}
    convert(scenes(tmp_path / "in", splits=("train", "val")), **options)
    grown = convert(scenes(tmp_path / "in", splits=["test"]), append=True, **options)
    assert sorted(next(by_every_loader(grown.builder, "test"))) == ["file", "img"]
    verified = cli("verify", "s", "--data_dir", tmp_path / "data", "--manual_dir", tmp_path / "in")
    assert "every value matches" in verified.out, verified.out
    for path in (tmp_path / "in/train/mask").iterdir():
        (tmp_path / "in/val/mask").mkdir(exist_ok=True)
        (tmp_path / "in/val/mask" / path.name).write_bytes(path.read_bytes())
    with pytest.raises(SourceError, match="cannot be appended"):
        convert(tmp_path / "in", append=True, **options)


@pytest.mark.parametrize("zlib", [False, True])
def test_scalars_of_every_type_that_a_test_set_lacks(zlib, tmp_path, convert):
    targets = {"n": [3, 1, 2], "flag": [True, False, True], "mass": [0.5, np.nan, 2]}
    frame = pd.DataFrame({"x": [1.0, 2, 3], **targets, "word": ["a", "", "ç"]})
    frame["kind"], frame["big"] = pd.Categorical([*"uvu"]), np.array([1, 2, 2**32 - 1], "u4")
    (tmp_path / "in").mkdir()
    frame.to_parquet(tmp_path / "in/train.parquet")
    frame[["x"]].to_parquet(tmp_path / "in/test.parquet")
    stored = convert(tmp_path / "in", label="kind", zlib=zlib)
    for dataset in (stored.builder, scitfds.open(tmp_path / "in", label="kind")):
        for batch in by_every_loader(dataset, "train"):
            for name in (*targets, "big"):
                np.testing.assert_array_equal(batch[name], frame[name].to_numpy(), strict=True)
            assert [word.decode() for word in batch["word"]] == ["a", "", "ç"]
        for _, label in by_every_loader(dataset, "train", as_supervised=True):
            assert label.tolist() == [0, 1, 0]
        assert [[*batch] for batch in by_every_loader(dataset, "test")][-1] == ["x"]
        assert scitfds.info(dataset).features["kind"].classes == ("u", "v")
    (stock,) = tfds.as_numpy(stored.builder.as_dataset("test").take(1))
    assert {name for name, values in stock.items() if values.size} == {"x"}


def test_groups_of_a_test_set_without_labels(tmp_path):
    enum = h5py.enum_dtype({"a": 0, "b": 1}, "i1")
    train = {f"c{n}/x": numbers(3, 2, seed=n) for n in range(3)}
    write(tmp_path / "test.h5", train)
    write(tmp_path / "train.h5", train | {f"c{n}/y": np.array(n % 2, enum) for n in range(3)})
    opened = scitfds.open(tmp_path, splits={"train": 0.7, "validation": 0.3})
    held = {split: next(by_every_loader(opened, split)) for split in ("train+validation", "test")}
    assert "y" not in held["test"]
    labels = dict(zip(*(held["train+validation"][k].tolist() for k in ("group", "y")), strict=True))
    assert labels == {b"c0": 0, b"c1": 1, b"c2": 0}


@pytest.mark.parametrize("options", [{"no_splits": True}, {}])
def test_only_a_whole_split_may_lack_a_column(options, tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2], "y": [0, 1]})
    frame.to_parquet(tmp_path / "train_1.parquet")
    frame[["x"]].to_parquet(tmp_path / "test.parquet")
    (frame + 2)[["x", "y"] if options else ["x"]].to_parquet(tmp_path / "train_2.parquet")
    with pytest.raises(SourceError, match=r"'y' is|different tables"):
        planned(tmp_path, **options)


def test_tiles_are_cut_from_every_split(tmp_path, convert):
    stored = convert(scenes(tmp_path / "in"), beside=True, per="file", tile=[3, 3])
    assert set(stored.counts.values()) == {12}
    train, test = (next(by_every_loader(stored.builder, split)) for split in ("train", "test"))
    assert train["mask"].shape == (9, 3, 3) and test["img"].shape == (9, 3, 3, 2)
    np.testing.assert_array_equal(train["mask"], train["img"][..., 0])


def test_the_steps_of_records_need_every_array(tmp_path):
    with pytest.raises(SourceError, match="lacks 'mask'"):
        planned(scenes(tmp_path), beside=True, per="file", steps=True)


def with_own_splits(root, layout, labelled=("train", "val")):
    """Example n has the value n, and the label 10 n."""
    homes = np.array(["train", "val", "test", "train", "test", "val"])
    has_label = np.isin(homes, labelled) | (np.arange(6) == 0)
    frame = pd.DataFrame({"x": np.arange(6.0), "split": homes, "y": np.arange(6) * 10})
    root.mkdir()
    if layout == "groups":
        arrays = {f"g{n}/x": np.full(9, n) for n in range(6)}
        arrays |= {f"g{n}/y": 10 * n for n in np.flatnonzero(has_label)}
        return write(root / "a.h5", arrays, {f"g{n}": {"split": str(homes[n])} for n in range(6)})
    second = "test" if layout == "named" else "b"
    rest = frame[~has_label][["x"] if layout == "named" else ["x", "split"]]
    for name, rows in (("a", frame[has_label]), (second, rest)):
        if layout == "arrays":
            columns = {k: texts(*v) if k == "split" else v.to_numpy() for k, v in rows.items()}
            write(root / f"{name}.h5", columns)
        else:
            rows.to_parquet(root / f"{name}.parquet", index=False)
    return root


@pytest.mark.parametrize("layout", ["named", "tables", "arrays", "groups"])
def test_a_split_of_the_source_lacks_the_labels(layout, tmp_path, convert, cli):
    source = with_own_splits(tmp_path / "in", layout)
    stored = convert(source, name="s", **offered(cli, source)[0])
    verified = cli("verify", "s", "--data_dir", tmp_path / "data", "--manual_dir", source)
    assert "every value matches" in verified.out, verified.out
    for split, members in {"train": [0, 3], "validation": [1, 5], "test": [2, 4]}.items():
        batch = next(by_every_loader(stored.builder, split))
        assert batch["x"].reshape(2, -1)[:, 0].tolist() == members
        assert [*batch.get("y", ())] == [10 * n for n in members if split != "test"]
    odd = with_own_splits(tmp_path / "odd", layout, labelled=["val"])
    if layout != "named":
        with pytest.raises(SourceError, match="lacks 'y'"):
            planned(odd, split_from="split")


def test_an_append_keeps_which_of_the_own_splits_lack_the_labels(tmp_path, convert):
    source, options = with_own_splits(tmp_path / "in", "tables"), {"split_from": "split"}
    convert(source, name="s", **options)
    pd.DataFrame({"x": [6.0], "split": ["train"], "y": [60]}).to_parquet(source / "c.parquet")
    grown = convert(source, name="s", append=True, **options)
    assert next(by_every_loader(grown.builder, "train"))["y"].tolist() == [0, 30, 60]
    assert "y" not in next(by_every_loader(grown.builder, "test"))
    pd.DataFrame({"x": [7.0], "split": ["val"]}).to_parquet(source / "d.parquet")
    with pytest.raises(SourceError, match=r"d\.parquet lacks 'y'"):
        convert(source, name="s", append=True, **options)
