"""Random features with random examples, for the property tests of writing and reading."""

import numpy as np
import tensorflow_datasets as tfds
from hypothesis import strategies as st

from scitfds.building.features import exact_features

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "O"]
SHAPES = [(), (1,), (5,), (3, 70), (None,), (None, 2), (2, None), (None, None), (9000,)]


def _value(rng, dtype, shape):
    shape = tuple(
        int(rng.integers(axis > 0, 4)) if n is None else n for axis, n in enumerate(shape)
    )
    count = int(np.prod(shape))
    if dtype.kind == "O":
        return np.array([rng.bytes(rng.integers(200)) for _ in range(count)], object).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "fc":
        return rng.choice([0.1, -0.0, np.inf, np.nan, 3.0], count).astype(dtype).reshape(shape)
    bits = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    return (bits >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)).reshape(shape)


@st.composite
def schemas(draw):
    """Features, and examples for them."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    features = {}
    for name in draw(
        st.lists(st.sampled_from(["a", "B:x", "é", "n" * 130]), min_size=1, unique=True)
    ):
        dtype, shape = np.dtype(draw(st.sampled_from(DTYPES))), draw(st.sampled_from(SHAPES))
        encodings = ["bytes", "zlib"] + ["none"] * (shape.count(None) < 2)
        if dtype.kind == "O":
            shape, encodings = (shape if shape in SHAPES[:3] + SHAPES[4:6] else ()), ["none"]
        elif dtype == np.uint32 and shape.count(None) > 1:
            dtype = np.dtype("i8")
        encoding = draw(st.sampled_from(encodings))
        features[name] = tfds.features.Tensor(shape=shape, dtype=dtype.type, encoding=encoding)
    examples = [
        {name: _value(rng, np.dtype(f.np_dtype), f.shape) for name, f in features.items()}
        for _ in range(draw(st.integers(1, 6)))
    ]
    return exact_features(tfds.features.FeaturesDict(features)), examples
