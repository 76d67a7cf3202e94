"""The baseline that these users run today: hand-written TFRecord converters and readers."""

import functools
import multiprocessing
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import tensorflow as tf

from . import files
from .workloads import WORKLOADS

# Row by row, the whole input would take minutes, and every row costs the same.
POINT_ROWS = 256
Values = bytes | list[int] | np.ndarray
Pair = tuple[tf.Tensor, tf.Tensor]


def _example(**values: Values) -> bytes:
    def feature(value: Values) -> tf.train.Feature:
        if isinstance(value, bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        if isinstance(value, list) or value.dtype.kind in "iu":
            return tf.train.Feature(int64_list=tf.train.Int64List(value=value))
        return tf.train.Feature(float_list=tf.train.FloatList(value=value))

    features = {name.replace("__", "/"): feature(value) for name, value in values.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def _write_universe(numbered: tuple[int, Path], out: Path, compression: str) -> int:
    full, target = files.whole(numbered[1], "full", "unitPar")
    for number, corner in enumerate(files.corners(len(full))):
        path = out / f"universe{numbered[0]}_{number:03}.tfrecord"
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            writer.write(_example(x=full[corner].tobytes(), y=target))
    return number + 1


def build_cubes(source: Path, out: Path, compression: str = "") -> int:
    write = functools.partial(_write_universe, out=out, compression=compression)
    with multiprocessing.get_context("fork").Pool(files.THREADS) as pool:
        return sum(pool.map(write, enumerate(files.hdf5_files(source)), chunksize=1))


def build_points(source: Path, out: Path) -> int:
    with (
        h5py.File(files.hdf5_files(source)[0]) as file,
        tf.io.TFRecordWriter(str(out / "points.tfrecord")) as writer,
    ):
        count = min(POINT_ROWS, len(file["data"]))
        for row in range(count):
            channels = dict(zip(files.CHANNELS, file["data"][row].T, strict=True))
            writer.write(_example(**channels, label=file["label"][row]))
    return count


def build_photos(source: Path, out: Path) -> int:
    paths = files.photo_files(source)
    with tf.io.TFRecordWriter(str(out / "photos.tfrecord")) as writer:
        for path in paths:
            writer.write(_example(image__encoded=path.read_bytes(), image__class__label=[1]))
    return len(paths)


def _batches(
    built: Path, workload: str, parse: Callable[[tf.Tensor], Pair], compression: str = ""
) -> tf.data.Dataset:
    paths = tf.data.Dataset.list_files(str(built / "*.tfrecord")).repeat()
    records = tf.data.TFRecordDataset(paths, compression)
    examples = records.map(parse, tf.data.AUTOTUNE)
    return examples.batch(WORKLOADS[workload].batch_size).prefetch(tf.data.AUTOTUNE)


def read_cubes(built: Path, compression: str = "") -> tf.data.Dataset:
    def parse(record: tf.Tensor) -> Pair:
        spec = {
            "x": tf.io.FixedLenFeature((), tf.string),
            "y": tf.io.FixedLenFeature(4, tf.float32),
        }
        example = tf.io.parse_single_example(record, spec)
        cube = tf.reshape(tf.io.decode_raw(example["x"], tf.int16), files.CUBE_SHAPE)
        return tf.math.log(tf.cast(cube, tf.float32) + 1), example["y"]

    return _batches(built, "cubes", parse, compression)


def read_points(built: Path) -> tf.data.Dataset:
    def parse(record: tf.Tensor) -> Pair:
        spec = dict.fromkeys(files.CHANNELS, tf.io.FixedLenFeature(4096, tf.float32))
        spec["label"] = tf.io.FixedLenFeature(4096, tf.int64)
        example = tf.io.parse_single_example(record, spec)
        return tf.stack([example[name] for name in files.CHANNELS], 1), example["label"]

    return _batches(built, "points", parse)


def read_photos(built: Path) -> tf.data.Dataset:
    def parse(record: tf.Tensor) -> Pair:
        spec = {
            "image/encoded": tf.io.FixedLenFeature((), tf.string),
            "image/class/label": tf.io.FixedLenFeature((), tf.int64),
        }
        example = tf.io.parse_single_example(record, spec)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(example["image/encoded"]),
            tf.constant([[[0.0, 0.0, 1.0, 1.0]]]),
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1.0),
            max_attempts=10,
        )
        window = tf.concat([start[:2], size[:2]], 0)
        crop = tf.io.decode_and_crop_jpeg(example["image/encoded"], window, channels=3)
        image = tf.image.resize(crop, (224, 224), "bicubic")
        return tf.image.random_flip_left_right(image), example["image/class/label"]

    return _batches(built, "photos", parse)
