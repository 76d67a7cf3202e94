"""Each way in which stock TFDS changes or loses a value."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from scitfds import ScitfdsError
from tests.builders import make, prepare
from tests.support import assert_same_bits, stock_examples

ClassLabel, Scalar = tfds.features.ClassLabel, tfds.features.Scalar
Sequence, Tensor = tfds.features.Sequence, tfds.features.Tensor
BOTH_FLOWS = pytest.mark.parametrize("plain", [False, True])


@BOTH_FLOWS
def test_values_that_stock_tfds_changes_come_back_exactly(tmp_path, plain):
    cases = {
        "scalar": (Scalar(np.float64), np.float64(1583816400.048)),
        "tensor": (Tensor(shape=(2,), dtype=np.float64), np.array([0.1, 1e-300])),
        "sequence": (Sequence(np.float64), np.array([0.1, -0.0, np.nan])),
        "big": (Tensor(shape=(2,), dtype=np.int16, encoding="bytes"), np.array([1, 300], ">i2")),
        "uint32": (Tensor(shape=(1,), dtype=np.uint32, encoding="bytes"), np.array([4e9], "u4")),
        "uint64": (Scalar(np.uint64), np.uint64(2**64 - 1)),
        "complex": (Tensor(shape=(), dtype=np.complex128), np.complex128(0.1 - 0.2j)),
    }
    features, example = ({name: case[n] for name, case in cases.items()} for n in (0, 1))
    builder = prepare(make(tmp_path, features, {"train": [example]}), plain=plain)
    (stored,) = stock_examples(builder.data_dir)
    for name, value in example.items():
        assert_same_bits(stored[name], value)


@BOTH_FLOWS
@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (Scalar(np.int16), 70000, "70000 does not fit int16"),
        (Scalar(np.float32), 0.1, "0.1 does not fit float32"),
        (Sequence({"n": np.uint8}), {"n": [1, 256]}, "256 does not fit uint8"),
        (Tensor(shape=(2,), dtype=np.int8), np.zeros(3, "i1"), "shape should be"),
        (ClassLabel(num_classes=3), 3, "label 3 is out of range"),
        (ClassLabel(names=["a"]), "b", "not one of the class names"),
        (tfds.features.Text(), 5, "5 is not text"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, plain, feature, value, message):
    builder = make(tmp_path, {"x": feature}, {"train": [{"x": value}]})
    with pytest.raises(ScitfdsError, match=rf"train\.h5: feature 'x': .*{message}"):
        prepare(builder, plain=plain)
    assert not (tmp_path / "made").exists()


def test_a_key_without_a_feature_is_refused(tmp_path):
    with pytest.raises(ScitfdsError, match="should have the keys"):
        prepare(make(tmp_path, {"x": np.int8}, {"train": [{"x": 1, "y": 2}]}))


def test_class_names_that_would_share_a_file_or_be_altered_stay_distinct(tmp_path):
    names = {"a/b": ["one", "two"], "a.b": ["red", "blue"], "c": [" x", "y\nz"], "d": ["p", "q"]}
    features = {key: ClassLabel(names=labels) for key, labels in names.items()}
    example = {key: labels[1] for key, labels in names.items()}
    builder = prepare(make(tmp_path, features, {"train": [example]}))
    info = tfds.builder_from_directory(builder.data_dir).info
    assert info.features["d"].names == names.pop("d")
    assert info.metadata["class_names"] == names
    assert info.features["a/b"].names == ["0", "1"]
    assert stock_examples(builder.data_dir) == [dict.fromkeys(features, 1)]


def test_a_custom_feature_class_is_refused(tmp_path):
    class Mine(tfds.features.Text):
        pass

    with pytest.raises(ScitfdsError, match="every reader would have to install"):
        prepare(make(tmp_path, {"x": Mine()}, {"train": [{"x": ""}]}))


@pytest.mark.parametrize("width", [3, 20_000, 2_000_000])
def test_a_generator_may_reuse_its_buffer(tmp_path, width):
    class Refilled(list):
        buffer = np.zeros(width, "i4")

        def __getitem__(self, row):
            self.buffer[:] = row
            return {"x": self.buffer}

    feature = Tensor(shape=(width,), dtype=np.int32, encoding="bytes")
    builder = prepare(make(tmp_path, {"x": feature}, {"train": Refilled(range(4))}, ordered=True))
    assert [set(np.unique(e["x"])) for e in stock_examples(builder.data_dir)] == [
        {n} for n in range(4)
    ]


@BOTH_FLOWS
def test_an_empty_split_is_left_out_with_a_notice(tmp_path, capsys, plain):
    builder = make(tmp_path, {"x": np.int8}, {"train": [{"x": 1}], "test": []})
    assert list(prepare(builder, plain=plain).info.splits) == ["train"]
    assert "'test' has no examples" in capsys.readouterr().err


def test_an_example_over_the_record_limit_is_refused_before_reading(tmp_path):
    feature = Tensor(shape=(2**31,), dtype=np.uint8, encoding="bytes")
    with pytest.raises(ScitfdsError, match="2 GiB limit"):
        prepare(make(tmp_path, {"x": feature}, {"train": [None]}))
