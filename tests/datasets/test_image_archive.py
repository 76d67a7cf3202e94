import io
import os
import pickle
import shutil
import struct
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image, ImageOps

from scitfds import ScitfdsError, ScitfdsWarning
from scitfds.datasets.image_archive import containers, images
from tests.datasets import helpers
from tests.datasets.helpers import notes, shards, write_h5
from tests.support import assert_same_bits, stock_examples

RNG = np.random.default_rng(0)


def build(source, data_dir=None, **options):
    return helpers.build("image_archive", source, data_dir or source.parent / "data", **options)


def refusal(source, **options):
    return helpers.refusal("image_archive", source, source.parent / "refused", **options)


def encoded(format="JPEG", mode="RGB", **options):
    pixels = RNG.integers(256, size=(12, 20, 4), dtype=np.uint8)
    image = Image.fromarray(pixels).convert(mode)
    image.save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def tar(files, mode="w"):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


@pytest.fixture
def source(tmp_path):
    def write(files):
        for name, data in files.items():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "source" / name).write_bytes(data)
        return tmp_path / "source"

    return write


def stored(builder):
    """{(split, filename): (class, the stored bytes)}, read without TFDS's decoders."""
    names, found = builder.info.features["label"].names, {}
    for split, info in builder.info.splits.items():
        for record in tf.data.TFRecordDataset(list(map(str, info.filepaths))).as_numpy_iterator():
            fields = tf.train.Example.FromString(record).features.feature
            label = fields["label"].int64_list.value[0]
            filename = os.fsdecode(fields["filename"].bytes_list.value[0])
            image = fields["image"].bytes_list.value[0]
            found[split, filename] = (names[label] if label >= 0 else None, image)
        assert sum(key[0] == split for key in found) == info.num_examples
    return found


def loaded(builder, split="train"):
    name = f"image_archive/{builder.builder_config.name}"
    data = tfds.load(name, split=split, data_dir=builder.data_dir_root, download=False)
    return {row["filename"].decode(): row for row in tfds.as_numpy(data)}


def assert_like_pillow(actual, data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    deep = image.mode.startswith("I")
    image = Image.fromarray((np.asarray(image) >> 8).astype("u1")) if deep else image
    wanted = np.asarray(image.convert("RGBA"))[..., :3]
    assert (actual.shape, actual.dtype) == (wanted.shape, np.uint8)
    # TensorFlow's JPEG decoder uses a faster inverse DCT than Pillow's.
    assert np.abs(actual - wanted.astype(int)).max() <= (8 if images.is_jpeg(data) else 0)


TREE = {
    "train/dog/1.jpg": encoded(),
    "train/cat/1.png": encoded("PNG"),
    "train/cat/more/no_suffix": encoded(),
    "train/Zèbre/1.JPEG": encoded("PNG"),
    "val/dog/1.jpg": encoded(),
    "test/unknown.jpg": encoded(),
}
LITTER = {"__MACOSX/train/._1.jpg": b"x", "train/.DS_Store": b"x", "train/cat/notes.txt": b"x"}
CLASSES = ["dog", "cat", "cat", "Zèbre", "dog", None]
SPLITS = ["train"] * 4 + ["validation", "test"]
CONTAINERS = {
    "folder": lambda files: files,
    "zip": lambda files: {"a.zip": zipped(files)},
    "bzip2 zip": lambda files: {"a.ZIP": zipped(files, zipfile.ZIP_BZIP2)},
    "tar": lambda files: {"a.tar": tar({f"./{name}": data for name, data in files.items()})},
    "tgz": lambda files: {"a.tgz": tar(files, "w:gz")},
    "xz": lambda files: {"deep/a.tar.xz": tar(files, "w:xz")},
    "tar in zip": lambda files: {"a.zip": zipped({"b.tar": tar(files)})},
    "zip in tar": lambda files: {"a.tar.bz2": tar({"b.zip": zipped(files)}, "w:bz2")},
    "tgz in tar": lambda files: {"a.tar": tar({"b.tar.gz": tar(files, "w:gz")})},
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_untouched_images(source, monkeypatch, container):
    monkeypatch.setattr(containers, "_BATCH_IMAGES", 3)
    root = source(CONTAINERS[container](TREE | LITTER))
    builder = build(root)
    assert builder.info.features["label"].names == ["Zèbre", "cat", "dog"]
    found = {(s, n.split("/", " in " in container)[-1]): v for (s, n), v in stored(builder).items()}
    wanted = zip(SPLITS, TREE, CLASSES, TREE.values(), strict=True)
    assert found == {(split, name): (label, data) for split, name, label, data in wanted}
    assert notes(builder) == {"passed_over": {"__MACOSX": 1, ".DS_Store": 1, ".txt": 1}}
    assert not builder.info.metadata["synthetic"]


def test_the_plain_flow_agrees_and_parts_can_travel(source, tmp_path):
    root = source(
        {"train.tgz": tar({"a/1.jpg": encoded()}, "w:gz"), "test/b/1.bmp": encoded("BMP")}
    )
    builder = build(root)
    assert stored(build(root, tmp_path / "plain", plain=True)) == stored(builder)
    manager = tfds.download.DownloadManager(download_dir=tmp_path / "dl", manual_dir=root)
    parts = pickle.dumps(builder._plan(builder._find_sources(manager)).splits)
    # Workers know a module only by its name in the package.
    assert parts.count(b"image_archive.") == parts.count(b"scitfds.datasets.image_archive.")


def test_only_a_changed_image_makes_the_dataset_stale(source):
    root = source({"a/1.jpg": encoded(), "README": b"old"})
    first = shards(build(root))
    assert shards(build(source({"README": b"newer"}))) == first
    with pytest.raises(ScitfdsError, match=r"2\.jpg is new"):
        build(source({"a/2.jpg": encoded()}))


def test_an_image_outside_the_classes_is_reported(source):
    root = source({name: encoded() for name in ("a/1.jpg", "b/\udcff.jpg", "cover.jpg")})
    with pytest.warns(ScitfdsWarning, match=r"cover\.jpg"):
        builder = build(root)
    assert set(stored(builder)) == {("train", "a/1.jpg"), ("train", "b/\udcff.jpg")}
    assert notes(builder) == {"outside_class_folders": [str(root / "cover.jpg")]}


def test_images_without_any_class(source):
    builder = build(source({"1.jpg": encoded()}))
    assert loaded(builder)["1.jpg"]["label"] == -1


def test_imagenet_tars(source):
    wnids = ["n01440764", "n01751748", "n09193705"]
    train = {f"{wnid}.tar": tar({f"{wnid}_7.JPEG": encoded()}) for wnid in reversed(wnids)}
    val = {f"ILSVRC2012_val_0000000{number}.JPEG": encoded() for number in (3, 1, 2)}
    root = source({"ILSVRC2012_img_train.tar": tar(train), "ILSVRC2012_img_val.tar": tar(val)})
    with pytest.warns(ScitfdsWarning, match="known checksum"):
        builder = build(root)
    assert builder.info.features["label"].names == sorted([*wnids, "n02105855"])
    assert {key: label for key, (label, _) in stored(builder).items()} == {
        **{("train", f"{wnid}.tar/{wnid}_7.JPEG"): wnid for wnid in wnids},
        ("validation", "ILSVRC2012_val_00000001.JPEG"): "n01751748",
        ("validation", "ILSVRC2012_val_00000002.JPEG"): "n09193705",
        ("validation", "ILSVRC2012_val_00000003.JPEG"): "n02105855",
    }
    assert len(notes(builder)["checksum_mismatches"]) == 2
    assert all(
        batch.kind == "direct"
        for batch in containers.in_archive(root / "ILSVRC2012_img_train.tar", {})
    )


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_label_list_of_ones_own_stays_aligned_past_a_skipped_image(source):
    val = {"c.jpg": encoded(), "a.jpg": encoded(), "b.jpg": b""}
    root = source({"val.tar": tar(val), "synset_labels.txt": b"x\r\ny\r\nz\r\n"})
    found = stored(build(root, skip_corrupt=True))
    assert {name: label for (_, name), (label, _) in found.items()} == {"a.jpg": "x", "c.jpg": "z"}
    assert "2 lines" in refusal(source({"synset_labels.txt": b"x\ny\n"}), skip_corrupt=True)


def sixteen_bit(channels):
    pixels = RNG.integers(1 << 16, size=(5, 7, channels), dtype=np.uint16)
    return pixels, tf.io.encode_png(pixels).numpy()


def test_unusual_images_give_the_pixels_that_pillow_does(source):
    frames = {"save_all": True, "append_images": [Image.new("RGB", (20, 12))]}
    untouched = {f"a/{mode}.png": encoded("PNG", mode) for mode in ("1", "L", "LA", "P", "RGBA")}
    untouched |= {
        "a/grey.jpg": encoded(mode="L"),
        "a/upright.jpg": encoded(exif=exif(1), progressive=True),
        "a/bad_exif.jpg": encoded(exif=b"Exif\0\0nonsense"),
        "a/padded.jpg": encoded() + b"\0" * 9,
        "a/deep.png": sixteen_bit(1)[1],
    }
    converted = {f"b/{turn}.jpg": encoded(exif=exif(turn)) for turn in range(2, 9)}
    converted |= {f"b/a.{kind}": encoded(kind, "P") for kind in ("bmp", "gif", "tiff", "webp")}
    converted |= {
        "b/turned.png": encoded("PNG", "P", exif=exif(6)),
        "b/turned.tif": encoded("TIFF", exif=exif(3)),
        "b/cmyk.jpg": encoded(mode="CMYK"),
        "b/film.gif": encoded("GIF", **frames),
        "b/a.pgm": encoded("PPM", "L"),
    }
    root = source(untouched | converted)
    assert "'b/film.gif') have several frames" in refusal(root)
    builder = build(root, first_frame=True, bit_depth=8)
    rows, kept = loaded(builder), stored(builder)
    for name, data in (untouched | converted).items():
        assert_like_pillow(rows[name]["image"], data)
        assert (kept["train", name][1] == data) == (name in untouched)
    assert notes(builder)["cmyk"] == {"count": 1, "files": ["b/cmyk.jpg"]}
    assert notes(builder)["first_frame_only"]["files"] == ["b/film.gif"]
    assert notes(builder)["exif_rotated"]["count"] == 9


def test_exif_can_be_ignored(source):
    data = encoded(exif=exif(6))
    assert stored(build(source({"a/1.jpg": data}), apply_exif=False))["train", "a/1.jpg"][1] == data


def test_sixteen_bits_are_kept_or_their_loss_is_reported(source, tmp_path):
    (grey, grey_png), (colour, colour_png) = sixteen_bit(1), sixteen_bit(3)
    Image.fromarray(grey[..., 0]).save(tiff := io.BytesIO(), "TIFF")
    pgm = b"P5 7 5 65535\n" + grey.astype(">u2").tobytes()
    root = source(
        {"a/g.png": grey_png, "a/c.png": colour_png, "a/g.tif": tiff.getvalue(), "a/g.pgm": pgm}
    )
    for name, row in loaded(build(root, tmp_path / "all")).items():
        assert_same_bits(row["image"], colour if name == "a/c.png" else grey.repeat(3, axis=2))
    source({"a/8.png": (shallow := encoded("PNG"))})
    with pytest.raises(ScitfdsError, match=r"4 of the images .* 16 bits.*bit_depth"):
        build(root, tmp_path / "mixed")
    assert notes(build(root, tmp_path / "cut", bit_depth=8))["reduced_to_8_bit"]["count"] == 4
    rows = loaded(build(root, tmp_path / "asked", bit_depth=16))
    assert_same_bits(rows["a/c.png"]["image"], colour)
    assert_like_pillow((rows["a/8.png"]["image"] >> 8).astype(np.uint8), shallow)


def claiming(side):
    png = encoded("PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


UNUSABLE = {
    "empty.jpg": (b"", "empty"),
    "page.jpg": (b"<html>", "not an image"),
    "cut.jpg": (encoded()[:-40], "corrupt"),
    "no_end.jpg": (encoded()[:-2], "corrupt"),
    "bad_table.jpg": (
        encoded().replace(b"\xff\xc4\0\x1f\0\0", b"\xff\xc4\0\x1f\0\x7f"),
        "TensorFlow",
    ),
    "cut.png": (encoded("PNG")[:-2], "corrupt"),
    "flipped.png": (flipped(encoded("PNG"), 200), "corrupt"),
    "cut.bmp": (encoded("BMP")[:-40], "corrupt"),
    "large.png": (claiming(12_000), "12000 x 12000"),
    "absurd.png": (claiming(100_000), "too large"),
    "float.tif": (encoded("TIFF", "F"), "8 bits"),
    "deep.ppm": (b"P6 1 1 65535\n" + bytes(6), "8 bits"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_image_stops_the_build_by_name(source, name):
    data, cause = UNUSABLE[name]
    message = refusal(source({"a.tar": tar({"a/good.jpg": encoded(), f"a/{name}": data})}))
    assert f"a.tar/a/{name}: " in message and cause in message.split(": ", 1)[1]
    assert "skip_corrupt" in message


@pytest.mark.parametrize("container", ["folder", "zip", "tgz"])
def test_skipped_images_are_listed(source, container, monkeypatch):
    monkeypatch.setattr(images, "MAX_FILE_BYTES", 5000)
    bad = {f"a/{name}": data for name, (data, _) in UNUSABLE.items()}
    bad["a/heavy.jpg"] = encoded() + bytes(5000)
    root = source(CONTAINERS[container](bad | {"b/good.jpg": (good := encoded())}))
    with pytest.warns(ScitfdsWarning, match=f"Skipped {len(bad)}"):
        builder = build(root, skip_corrupt=True)
    assert stored(builder) == {("train", "b/good.jpg"): ("b", good)}
    assert builder.info.features["label"].names == ["a", "b"]
    assert sorted("/".join(p.split("/")[-2:]) for p in notes(builder)["skipped"]) == sorted(bad)


TWO = {"a/1.jpg": encoded(), "a/2.jpg": encoded()}
SECOND_HEADER = tar(TWO).index(b"a/2.jpg")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.tar": tar(TWO)[:SECOND_HEADER]}, "cut short"),
        ({"a.tar": tar(TWO)[: SECOND_HEADER + 700]}, "cut short"),
        ({"a.tar": flipped(tar(TWO), SECOND_HEADER)}, "damaged"),
        ({"a.tar": tar(TWO) * 2}, "after its end"),
        ({"a.tgz": tar(TWO, "w:gz")[:-4]}, "cut short"),
        ({"a.tar": tar({"b.tar": tar(TWO)[:SECOND_HEADER]})}, "a.tar/b.tar: "),
        ({"a.zip": flipped(zipped(TWO), zipped(TWO).index(b"PK\1\2") + 33)}, "runs over"),
        ({"a.zip": zipped(TWO)[:-30]}, "truncated"),
        ({"a.zip": flipped(zipped(TWO, zipfile.ZIP_STORED), 700)}, "a.zip/a/1.jpg: "),
        ({"a.tar": tar({"b.tar": tar({"c.tar": tar({"d.tar": tar(TWO)})})})}, "deeper than 3"),
        ({"a.tar": tar([*TWO.items(), ("a/1.jpg", encoded())])}, "has it twice"),
        ({"a.zip": zipped(TWO), **TWO}, "unpacked copy"),
        ({"a.zip": zipped({"b.txt": b""})}, "scitfds sample image_archive"),
        ({"a.heic": b""}, "only 1 '.heic'"),
    ],
)
def test_a_bad_source_is_refused(source, files, cause):
    assert cause in refusal(source(files))


def test_a_link_in_a_tar_is_not_dropped_in_silence(source):
    root = source({"a/1.jpg": encoded()})
    os.link(root / "a/1.jpg", root / "a/2.jpg")
    with tarfile.open(root.parent / "a.tar", "w") as archive:
        archive.add(root / "a", "a")
    assert "a/2.jpg: it is a link" in refusal(root.parent / "a.tar")


@pytest.mark.parametrize(
    ("shape", "dtype", "to_last", "label_shape"),
    [
        ((4, 1, 5, 6), "u1", (0, 2, 3, 1), (4, 1)),
        ((4, 3, 5, 6), ">u2", (0, 2, 3, 1), (4,)),
        ((4, 5, 6, 3), "f8", (0, 1, 2, 3), (4,)),
        ((4, 5, 6), "u1", (0, 1, 2), (4, 1)),
    ],
)
def test_pixel_arrays(tmp_path, shape, dtype, to_last, label_shape):
    pixels, labels = (RNG.random(shape) * 255).astype(dtype), np.array([11, 2, 0, 2])
    arrays = {"set/images": pixels, "set/labels": labels.reshape(label_shape), "set/id": labels + 1}
    write_h5(tmp_path / "source/fashion_test.hdf5", **arrays)
    builder = build(tmp_path / "source")
    rows = {row["filename"].decode(): row for row in stock_examples(builder.data_dir, "test")}
    assert len(rows) == 4 and builder.info.features["label"].num_classes == 12
    for number, image in enumerate(pixels.transpose(to_last)):
        assert_same_bits(rows[f"fashion_test.hdf5:{number}"]["image"], np.atleast_3d(image))
        assert rows[f"fashion_test.hdf5:{number}"]["label"] == labels[number]


@pytest.mark.parametrize("key", ["{0}_{1}", "{0}/{1}", "{1}/{0}"])
def test_splits_in_one_file_with_text_labels_and_several_sizes(tmp_path, key):
    train, test = RNG.integers(9, size=(2, 4, 5, 3)), RNG.integers(9, size=(1, 6, 7, 3))
    path = tmp_path / "a.h5"
    for_train = {key.format("x", "train"): train, key.format("y", "train"): [b"owl", b"cat"]}
    write_h5(
        path, **for_train, **{key.format("x", "test"): test, key.format("y", "test"): [b"owl"]}
    )
    builder = build(path)
    assert builder.info.features["label"].names == ["cat", "owl"]
    (row,) = stock_examples(builder.data_dir, "test")
    assert (row["label"], row["filename"]) == (1, f"a.h5:{key}:0".format("x", "test").encode())
    assert_same_bits(row["image"], test[0])


def test_encoded_rows(tmp_path):
    rows = [encoded(), b"broken", encoded("PNG"), encoded(mode="CMYK")]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        array = file.create_dataset("jpegs", (4,), h5py.vlen_dtype(np.uint8))
        for number, data in enumerate(rows):
            array[number] = np.frombuffer(data, np.uint8)
        file["labels"], file["class_names"] = [2, 0, 1, 0], [b"c", b"b", b"a"]
    assert refusal(path).startswith(f"{path}:1: ")
    with pytest.warns(ScitfdsWarning, match="Skipped 1"):
        builder = build(path, skip_corrupt=True)
    found = stored(builder)
    assert (found["train", "a.h5:0"], found["train", "a.h5:2"]) == (("a", rows[0]), ("b", rows[2]))
    assert_like_pillow(loaded(builder)["a.h5:3"]["image"], rows[3])


PIXELS = np.zeros((2, 4, 5), np.uint8)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"table": [1, 2]}, "no array in it"),
        ({"left": PIXELS, "right": PIXELS}, "image_key"),
        ({"images": PIXELS, "fine_labels": [0, 1], "coarse_labels": [0, 1]}, "label_key"),
        ({"images": PIXELS, "labels": [0, 1, 2]}, "shape (3,), not (2)"),
        ({"images": PIXELS, "labels": np.eye(2)}, "shape (2, 2)"),
        ({"images": PIXELS, "labels": [0, 0.5]}, "0.5"),
        ({"images": PIXELS, "labels": [0, -2]}, "-2 in row 1"),
        ({"train/images": PIXELS, "test/images": PIXELS / 2}, "float64"),
    ],
)
def test_a_bad_hdf5_file_is_refused(tmp_path, arrays, cause):
    write_h5(tmp_path / "a.h5", **arrays)
    message = refusal(tmp_path / "a.h5")
    assert message.startswith(str(tmp_path / "a.h5")) and cause in message


def test_images_that_cannot_be_read_are_not_passed_over(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["train/images"], file["stray"] = PIXELS, h5py.SoftLink("/nowhere")
        file.create_dataset("test/images", (2, 4, 5), "u1", external=[("gone.bin", 0, 40)])
    assert "test/images" in refusal(path) and "gone.bin" in refusal(path)


def test_options_settle_what_is_ambiguous(tmp_path):
    pixels = RNG.integers(9, size=(1, 3, 4, 3))
    write_h5(tmp_path / "a.h5", left=pixels + 1, right=pixels, fine=[7], coarse=[1])
    builder = build(tmp_path / "a.h5", image_key="right", label_key="fine", channels_first=True)
    (row,) = stock_examples(builder.data_dir)
    assert_same_bits(row["image"], pixels[0].transpose(1, 2, 0))
    assert row["label"] == 7
    assert "8 or 16" in refusal(tmp_path / "a.h5", bit_depth=12)


def test_the_sample_is_marked(tmp_path, cli):
    assert (
        cli("sample", "image_archive", "--out", tmp_path / "s", "--count", 8, "--size", 30).code
        == 0
    )
    builder = build(tmp_path / "s")
    assert builder.info.metadata["synthetic"] and builder.info.supervised_keys == ("image", "label")
    assert [row["image"].shape for row in loaded(builder, "validation").values()] == [
        (30, 40, 3)
    ] * 2


def test_real_photos(tmp_path, corpus):
    shutil.copytree(corpus / "photos", tmp_path / "source/photos")
    assert "grey16_depth.png" in refusal(tmp_path / "source")
    rows = loaded(build(tmp_path / "source", bit_depth=8))
    photos = list((corpus / "photos").iterdir())
    assert len(rows) == len(photos)
    for path in photos:
        assert_like_pillow(rows[f"photos/{path.name}"]["image"], path.read_bytes())


def test_real_mnist_files(tmp_path, corpus):
    builder = build(corpus / "images_h5", tmp_path)
    for split, name in {"train": "mnist_train_1s.hdf5", "test": "mnist_test.hdf5"}.items():
        data = tfds.as_numpy(
            tfds.load("image_archive", split=split, data_dir=tmp_path, batch_size=-1)
        )
        order = np.argsort([int(filename.split(b":")[1]) for filename in data["filename"]])
        with h5py.File(corpus / "images_h5" / name) as file:
            assert_same_bits(data["image"][order], file["features"][()].transpose(0, 2, 3, 1))
            assert data["label"][order].tolist() == file["targets"][:, 0].tolist()
    assert builder.info.features["label"].num_classes == 10
