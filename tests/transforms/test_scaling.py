import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import scitfds
from scitfds.transforms import Log1p, MeanNormalize
from tests import builders
from tests.support import assert_same_bits, run_python

STORED = {
    "large": ((200, 200), np.int16, "bytes"),
    "zlib": ((200, 200), np.uint16, "zlib"),
    "small": ((5,), np.uint8, "bytes"),
    "listed": ((5,), np.int32, "none"),
    "real": ((5,), np.float64, "bytes"),
    "ragged": ((None,), np.int16, "bytes"),
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    rng = np.random.default_rng(0)
    features = {
        n: tfds.features.Tensor(shape=s, dtype=d, encoding=e) for n, (s, d, e) in STORED.items()
    }
    examples = [
        {
            name: rng.integers(0, top, [length or 5 for length in shape]).astype(dtype)
            for name, (shape, dtype, _) in STORED.items()
        }
        for top in (1, 5, 32768)
    ]
    made = builders.make(
        tmp_path_factory.mktemp("data"), features, {"train": examples}, ordered=True
    )
    return builders.prepare(made), examples


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-6), ("float16", 1e-3), ("bfloat16", 8e-3)]
)
@pytest.mark.parametrize(
    ("transform", "truth"), [(Log1p(), np.log1p), (MeanNormalize(), lambda x: x / (x.mean() or 1))]
)
def test_fused_and_graph_results_are_equal_and_right(stored, dtype, tolerance, transform, truth):
    builder, examples = stored
    options = {"batch_size": 3, "transforms": dict.fromkeys(STORED, transform), "dtype": dtype}
    (fused,), (graph,) = (
        scitfds.load(builder, engine=e, padded=True, **options) for e in ("indexed", "graph")
    )
    for name in STORED:
        assert fused[name].dtype == dtype
        assert_same_bits(fused[name], graph[name])
        expected = [truth(example[name].astype("f8")) for example in examples]
        np.testing.assert_allclose(fused[name].numpy().astype("f8"), expected, tolerance, 1e-7)


def test_a_transform_works_on_any_batch():
    values = Log1p()(tf.constant([[-2, -1, 0, 1]], tf.int16))
    np.testing.assert_array_equal(values, np.float32([[np.nan, -np.inf, 0, np.log(2)]]))


def test_a_transform_maps_a_dataset_with_no_other_import():
    code = """
import scitfds, tensorflow as tf
log = scitfds.transforms.Log1p()
print(*(x.numpy() for x in tf.data.Dataset.from_tensors([0.0]).map(lambda x: log(x))))
"""
    assert run_python("-c", code).out.strip() == "[0.]"
