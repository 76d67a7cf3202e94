"""The three built-in layouts, read in place and converted."""

import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import scitfds
from scitfds.errors import SourceError
from scitfds.formats.tfrecord import RecordOptions, open_records
from scitfds.transforms import ImageNetTrain, Log1p
from tests.formats.tfrecord.writing import rows, write
from tests.support import assert_same_bits, stock_examples

ENGINES = pytest.mark.parametrize("engine", ["indexed", "graph"])
RANDOM = np.random.default_rng(0)
CUBES = RANDOM.poisson(3, (3, 32, 32, 32, 4)).astype(np.int16)
TARGETS = RANDOM.uniform(-1, 1, (3, 4)).astype(np.float32)
POINTS = RANDOM.normal(size=(3, 16, 9)).astype(np.float32)
CLASSES = RANDOM.integers(0, 13, (3, 16))
POINT_KEYS = ["x", "y", "z", "norm_x", "norm_y", "norm_z", "r", "g", "b"]


@pytest.fixture
def cosmoflow(tmp_path):
    for n, (cube, target) in enumerate(zip(CUBES, TARGETS, strict=True)):
        path = tmp_path / "cubes" / f"univ_ics_2019-03_a1_{n:03}.tfrecord"
        write(path, [{"x": cube.tobytes(), "y": target}], "GZIP")
    return tmp_path / "cubes"


def picture(form):
    out = io.BytesIO()
    Image.fromarray(RANDOM.integers(0, 256, (20, 30, 3), np.uint8)).save(out, form)
    return out.getvalue()


PICTURES = [picture("JPEG"), picture("PNG"), picture("JPEG")]


@pytest.fixture
def imagenet(tmp_path):
    full = {"image/format": b"JPEG", "image/height": 20, "image/width": 30, "image/channels": 3}
    extras = [{"image/class/label": 1000, **full}, {"image/class/label": 1}, {}]
    examples = [{"image/encoded": p, **more} for p, more in zip(PICTURES, extras, strict=True)]
    return write(tmp_path / "train-00000-of-00001", examples)


def write_points(path, lengths):
    clouds = zip(POINTS, CLASSES, lengths, strict=True)
    lists = [dict(zip(POINT_KEYS, p[:n].T, strict=True), label=c[:n]) for p, c, n in clouds]
    return write(path, lists)


def converted(cli, source, tmp_path, *flags):
    done = cli(
        "convert", source, "--name", "mine", "--data_dir", tmp_path / "out", "--keep_order", *flags
    )
    assert done.code == 0, done.err
    (info,) = (tmp_path / "out").rglob("dataset_info.json")
    return info.parent


@ENGINES
def test_cosmoflow(cosmoflow, engine):
    options = {"batch_size": 3, "layout": "cosmoflow", "engine": engine}
    (batch,) = scitfds.load_records(cosmoflow, **options)
    assert_same_bits(batch["x"], CUBES)
    ((x, y),) = scitfds.load_records(
        cosmoflow, transforms={"x": Log1p()}, as_supervised=True, **options
    )
    np.testing.assert_allclose(x, np.log(CUBES + 1.0), 1e-6)
    assert_same_bits(y, TARGETS)


def test_a_spec_overrides_a_layouts_shape(tmp_path):
    path = write(tmp_path / "a", [{"x": CUBES[0, :2].tobytes(), "y": TARGETS[0]}])
    with pytest.raises(SourceError, match="bytes in 'x'"):
        scitfds.load_records(path, batch_size=1, layout="cosmoflow")
    spec = {"x": "int16[2,32,32,4]"}
    (batch,) = scitfds.load_records(path, batch_size=1, layout="cosmoflow", spec=spec)
    assert_same_bits(batch["x"][0], CUBES[0, :2])


@ENGINES
def test_imagenet(imagenet, engine):
    def load(**options):
        return scitfds.load_records(
            imagenet, batch_size=2, layout="imagenet", engine=engine, **options
        )

    assert load().element_spec.keys() == {"image", "label"}
    assert (rows(load(), "image"), rows(load(), "label")) == (PICTURES, [999, 0, -1])
    assert rows(load(label_offset=0), "label") == [1000, 1, -1]
    assert rows(load(features=["image/height"]), "image/height") == [20, -1, -1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="below label_offset=2"):
        list(load(label_offset=2))


@ENGINES
@pytest.mark.parametrize("lengths", [[16, 16, 16], [16, 3, 9]])
def test_pointnet(tmp_path, engine, lengths):
    path = write_points(tmp_path / "a", lengths)
    dataset = scitfds.load_records(path, batch_size=2, layout="pointnet", engine=engine)
    for name, source in (("points", POINTS), ("label", CLASSES)):
        assert rows(dataset, name) == [v[:n].tolist() for v, n in zip(source, lengths, strict=True)]


def test_bench_takes_a_layout(cli, cosmoflow, bench_here):
    bench_here("scitfds", "null")
    results = json.loads(cli("bench", cosmoflow, "--layout", "cosmoflow", "--json").out)["results"]
    assert results["scitfds.load_records"]["samples"] == len(CUBES)
    null = results["null"]
    assert null["mb_per_second"] / null["samples_per_second"] >= CUBES[0].nbytes / 1e6


def test_convert_cosmoflow(cli, cosmoflow, tmp_path):
    assert "--layout cosmoflow" in "".join(
        vars(cli("inspect", cosmoflow))[s] for s in ("out", "err")
    )
    stored = stock_examples(converted(cli, cosmoflow, tmp_path, "--layout", "cosmoflow"))
    assert_same_bits([example["x"] for example in stored], CUBES)
    assert_same_bits([example["y"] for example in stored], TARGETS)


def test_convert_imagenet_and_train_on_it(cli, imagenet, tmp_path):
    folder = converted(cli, imagenet, tmp_path, "--layout", "imagenet")
    stored = stock_examples(folder)
    assert [example["label"] for example in stored] == [999, 0, -1]
    assert [list(example["image/channels"]) for example in stored] == [[3], [], []]
    options = {"batch_size": 3, "transforms": {"image": ImageNetTrain(8, 8)}}
    (batch,) = scitfds.load(folder, **options)
    (in_place,) = scitfds.load_records(imagenet, layout="imagenet", **options)
    assert_same_bits(batch["image"], in_place["image"])


def test_convert_pointnet(cli, tmp_path):
    path = write_points(tmp_path / "a", [16] * 3)
    stored = stock_examples(converted(cli, path, tmp_path, "--layout", "pointnet"))
    assert_same_bits([example["points"] for example in stored], POINTS)
    assert_same_bits([example["label"] for example in stored], CLASSES)
    (table,) = open_records([path], RecordOptions("pointnet"))
    assert table.metadata["columns"]["points"][3:6] == ["r", "g", "b"]


def test_convert_real_digits(cli, corpus, tmp_path):
    path = corpus / "tfrecord" / "mnist_test.tfrecord.gz"
    flags = ["--spec", "features=uint8[28,28]", "--spec", "targets=uint8", "--no_splits"]
    (batch,) = scitfds.load(converted(cli, path, tmp_path, *flags), batch_size=10_000)
    assert batch["features"].shape == (10_000, 28, 28)
    assert batch["targets"][:4].numpy().tolist() == [7, 2, 1, 0]
    for name in ("sequence_example", "not_tf_example_bed"):
        done = cli("inspect", corpus / "tfrecord" / f"{name}.tfrecord")
        assert done.code and "not a tf.train.Example" in done.err
