import gzip

import numpy as np
import pytest
import tensorflow as tf

import scitfds
from scitfds.errors import SourceError, UsageError
from scitfds.formats.tfrecord import keys
from scitfds.loading.splits import foreign_inflate
from scitfds.tf.foreign import compression_of, record_files
from scitfds.transforms import Log1p
from tests.formats.tfrecord.writing import example, numbered, rows, write

ENGINES = pytest.mark.parametrize("engine", ["indexed", "graph"])
FAILED = tf.errors.OpError


def load(pattern, split="train", **options):
    return scitfds.load_records(pattern, split, **{"batch_size": 4, **options})


def sequence_example():
    record = tf.train.SequenceExample()
    record.context.feature["n"].int64_list.value.append(1)
    record.feature_lists.feature_list["frames"].feature.add().float_list.value.append(0.5)
    return record.SerializeToString()


@ENGINES
def test_compression_comes_from_content_and_files_are_in_natural_order(tmp_path, engine):
    names = {"a2.gz": "", "a9.tfrecord": "GZIP", "a10": "ZLIB"}
    for place, (name, compression) in enumerate(names.items()):
        numbered(tmp_path / name, range(3 * place, 3 * place + 3), compression)
    numbered(tmp_path / "a0", [], "GZIP")
    (tmp_path / "a1").touch()
    (tmp_path / "notes.txt").write_text("not records")
    assert [compression_of(tmp_path / name) for name in names] == list(names.values())
    assert rows(load(tmp_path, engine=engine), "n") == list(range(9))


def test_a_plain_file_may_start_like_a_compressed_one(tmp_path):
    record = next(r for n in range(0x8B00, 0x8B1F) if len(r := example({"b": bytes(n)})) == 0x8B1F)
    path = write(tmp_path / "a", [record])
    assert path.read_bytes().startswith(b"\x1f\x8b")
    assert compression_of(path) == ""


@ENGINES
def test_features_are_inferred(tmp_path, engine):
    examples = [
        {"a/b": 2**62 + 1, "v": [0.5, 1.5], "text": b"x\0", "list": [1, 2], "rare": [b"p", b"q"]},
        {"a/b": -1, "v": [2.5, 3.5], "text": b"", "list": [3]},
    ]
    dataset = load(write(tmp_path / "a", examples), engine=engine)
    assert {name: rows(dataset, name) for name in dataset.element_spec} == {
        "a/b": [2**62 + 1, -1],
        "v": [[0.5, 1.5], [2.5, 3.5]],
        "text": [b"x\0", b""],
        "list": [[1, 2], [3]],
        "rare": [[b"p", b"q"], []],
    }


@ENGINES
def test_a_spec_gives_types_shapes_defaults_and_parsers(tmp_path, engine):
    raw = np.random.default_rng(0).normal(size=(3, 2, 3))
    examples = [
        {
            "raw": raw[n].tobytes(),
            "wide": np.uint32([2**32 - 1, n]).tobytes(),
            "free": np.arange(2 * n, dtype="<i2").tobytes(),
            "small": [n, 255, 0, 1],
            "tensor": tf.io.serialize_tensor(raw[n]).numpy(),
            **({"maybe": 0.5} if n == 1 else {}),
        }
        for n in range(3)
    ]
    spec = {
        "raw": tf.TensorSpec((2, 3), tf.float64),
        "wide": np.uint32,
        "free": "int16[None,2]",
        "small": ("uint8", (2, 2)),
        "tensor": lambda stored: tf.io.parse_tensor(stored, tf.float64),
        "maybe": tf.io.FixedLenFeature((), tf.float32, default_value=-1),
    }
    path = write(tmp_path / "a", examples)
    (batch,) = load(path, spec=spec, engine=engine)
    np.testing.assert_array_equal(batch["raw"], raw)
    np.testing.assert_array_equal(batch["tensor"], raw)
    assert batch["wide"].numpy().tolist() == [[2**32 - 1, n] for n in range(3)]
    assert batch["free"].to_list() == [[], [[0, 1]], [[0, 1], [2, 3]]]
    assert (batch["small"].dtype, batch["small"][2].numpy().tolist()) == (
        tf.uint8,
        [[2, 255], [0, 1]],
    )
    assert batch["maybe"].numpy().tolist() == [-1, 0.5, -1]
    (empty,) = load(path, spec=spec, engine=engine, rank=3, world_size=4)
    assert {value.shape[0] for value in empty.values()} == {0}


def test_a_spec_never_changes_a_value(tmp_path):
    with pytest.raises(FAILED, match="does not fit uint8"):
        list(load(numbered(tmp_path / "a", [1, 256]), spec={"n": "uint8"}))


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_shuffled_workers_share_every_record_and_resume(tmp_path, compression):
    for file in range(3):
        numbered(tmp_path / f"a{file}", range(10 * file, 10 * file + 10), compression)
    options = {"shuffle": True, "seed": 5, "world_size": 2}
    shares = [rows(load(tmp_path / "a*", rank=rank, **options), "n") for rank in range(2)]
    assert sorted(shares[0] + shares[1]) == list(range(30))
    assert shares[0] != sorted(shares[0])
    assert rows(load(tmp_path / "a*", start_step=2, **options), "n") == shares[0][8:]


def test_long_compressed_files_are_streamed(tmp_path):
    path = numbered(tmp_path / "a", range(200), "ZLIB")
    dataset = load(path, memory_budget=2000, shuffle=True, batch_size=64)
    assert (len(dataset), sorted(rows(dataset, "n"))) == (4, list(range(200)))
    with pytest.raises(UsageError, match="random access"):
        load(path, memory_budget=2000, engine="indexed")


@ENGINES
def test_splits(tmp_path, engine):
    numbered(tmp_path / "train" / "a", range(10))
    numbered(tmp_path / "test" / "a", range(10, 14))
    pattern = tmp_path / "{split}" / "*"
    assert record_files(pattern, "test") == [str(tmp_path / "test" / "a")]
    assert rows(load(pattern, "test[1:] + train[:20%]", engine=engine), "n") == [11, 12, 13, 0, 1]
    options = {"test_fraction": 0.3, "engine": engine}
    assert rows(load(tmp_path / "train", **options), "n") == list(range(7))
    assert rows(load(tmp_path / "train", "test", **options), "n") == [7, 8, 9]


def test_a_url_is_read_through_tensorflow(tmp_path):
    numbered(tmp_path / "a", range(5), "GZIP")
    assert rows(load(f"file://{tmp_path}/a*"), "n") == list(range(5))


def test_windows_break_between_files(tmp_path):
    numbered(tmp_path / "a", [0, 1, 2])
    numbered(tmp_path / "b", [3, 4, 9, 10])

    def pairs(**clock):
        (batch,) = load(tmp_path, batch_size=9, windows=scitfds.Windows(1, 1, **clock))
        return np.hstack([batch["past"]["n"], batch["future"]["n"]]).tolist()

    assert pairs() == [[0, 1], [1, 2], [3, 4], [4, 9], [9, 10]]
    assert pairs(time="n", step=1) == [[0, 1], [1, 2], [2, 3], [3, 4], [9, 10]]


@pytest.fixture
def many(tmp_path, monkeypatch):
    """Twenty one-record files that count as too many to open. The sample leaves out 01."""
    monkeypatch.setattr(keys, "MANY_FILES", 10)
    return [numbered(tmp_path / f"{n:02}", [n], "GZIP") for n in range(20)]


@pytest.mark.parametrize("library", [foreign_inflate.LIBRARY, None])
def test_one_record_files_of_any_compression(many, monkeypatch, library):
    monkeypatch.setattr(foreign_inflate, "LIBRARY", library)
    numbered(many[1], [1], "ZLIB")
    numbered(many[2], [2])
    assert rows(load(many), "n") == list(range(20))


def test_large_one_record_files_are_not_copied_together(many, monkeypatch):
    for number, path in enumerate(many):
        write(path, [{"x": np.full(1 << 20, number, "f4").tobytes()}], "GZIP")
    monkeypatch.delattr("scitfds.storage.records.Records.of")
    spec = {"x": ("float32", (1 << 20,))}
    assert next(iter(load(many, spec=spec)))["x"][:, 0].numpy().tolist() == [0, 1, 2, 3]


@ENGINES
@pytest.mark.parametrize("fault", ["none", "two", "two streams"])
def test_another_number_of_records_is_an_error(many, engine, fault):
    numbered(many[1], {"none": [], "two": [1, 20], "two streams": [1]}[fault], "GZIP")
    if fault == "two streams":
        many[1].write_bytes(many[1].read_bytes() * 2)
    dataset = load(many, engine=engine)  # does not open the file
    with pytest.raises(FAILED, match=r"01: (it holds|the shard is truncated)"):
        list(dataset)
    assert len(rows(load(many, engine=engine, scan_all=True), "n")) == 19 + 2 * (fault != "none")


def test_the_record_crc_is_checked_inside_sound_gzip(many):
    frame = bytearray(gzip.decompress(many[1].read_bytes()))
    frame[-5] ^= 1
    many[1].write_bytes(gzip.compress(frame))
    with pytest.raises(FAILED, match="01: record 0 is corrupt"):
        list(load(many))


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("engine", ["auto", "graph"])
def test_a_cut_file_is_refused_at_once(tmp_path, compression, engine):
    path = numbered(tmp_path / "a", range(1000), compression)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(SourceError, match=r"truncated.*Restore the file"):
        load(path, engine=engine)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (sequence_example(), "SequenceExample"),
        (b"plain text", "not a tf.train.Example"),
        (tf.io.serialize_tensor([1.0]).numpy(), "not a tf.train.Example"),
        (b"\x0a\x02\x10\x01", "not a tf.train.Example"),
        (b"", "no features"),
    ],
)
def test_other_records_are_refused(tmp_path, record, words):
    with pytest.raises(SourceError, match=words):
        load(write(tmp_path / "a", [record]))


@pytest.mark.parametrize(
    ("late", "words"), [(sequence_example(), "SequenceExample"), ({"n": [1, 2]}, "scan_all")]
)
def test_a_record_past_the_sample_is_never_read_in_part(tmp_path, late, words):
    path = write(tmp_path / "a", [{"n": 1}] * keys.SAMPLE_RECORDS + [late])
    with pytest.raises(FAILED, match=f"record {keys.SAMPLE_RECORDS} .*{words}"):
        list(load(path, batch_size=200))


@pytest.mark.parametrize(
    ("pattern", "options", "words"),
    [
        ("b*", {}, "no files match"),
        ("{split}", {"split": "test"}, "there is .*a"),
        ("a", {"split": "test"}, "test_fraction"),
        ("a", {"split": "train[:"}, "not a split"),
        ("a", {"split": "test", "test_fraction": 0.01}, "selects none"),
        ("a", {"test_fraction": 1}, "between 0 and 1"),
        ("{split}", {"test_fraction": 0.5}, "either"),
        ("page", {}, "not a TFRecord file"),
        ("a", {"data_dir": "."}, "no option 'data_dir'"),
        ("a", {"as_supervised": True}, "labels="),
        ("a", {"layout": "cosmoflow"}, "needs a bytes_list named 'x'"),
        ("a", {"label_offset": 1}, "imagenet"),
        ("a", {"spec": {"typo": "uint8"}}, "'typo'.*Choose from 'n', 'raw'"),
        ("a", {"spec": {"raw": "int16[2]"}}, "3 bytes in 'raw'"),
        ("a", {"spec": {"raw": ">i2"}}, "little-endian"),
        ("a", {"spec": {"raw": "uint8[3,None]"}}, "only the first"),
        ("a", {"spec": {"n": "string"}}, "not a string"),
        ("a", {"spec": {"n": lambda n: n.numpy()}}, "parser of 'n' failed"),
        ("a", {"spec": {"raw": "uint8"}, "transforms": {"typo": Log1p()}}, "no feature 'typo'"),
    ],
)
def test_mistakes(tmp_path, pattern, options, words):
    write(tmp_path / "a", [{"n": 1, "raw": b"abc"}] * 2)
    (tmp_path / "page").write_text("<html>Not found</html>")
    with pytest.raises(scitfds.ScitfdsError, match=words):
        load(tmp_path / pattern, **options)


def test_real_records(corpus):
    path = corpus / "tfrecord" / "mnist_test.tfrecord.gz"
    spec = {"features": "uint8[28,28]", "targets": "uint8"}
    (batch,) = load(path, spec=spec, batch_size=10_000)
    (records,) = tf.data.TFRecordDataset(str(path), "GZIP").batch(10_000)
    stored = tf.io.parse_example(records, dict.fromkeys(spec, tf.io.FixedLenFeature((), tf.string)))
    for name in spec:
        assert batch[name].numpy().tobytes() == b"".join(stored[name].numpy())
    for name in ("sequence_example", "not_tf_example_bed"):
        with pytest.raises(SourceError, match=r"not a tf\.train\.Example"):
            load(corpus / "tfrecord" / f"{name}.tfrecord")
