"""Random batches of every kind that a transform is given, and their plain form."""

import numpy as np

from scitfds.support import ragged
from scitfds.transforms import randomness
from scitfds.transforms.running import Runner, Step

TYPES = ["u1", "i2", "f4", "f8", "?", "c16", "f2", "S3", "O"]


def numbers(rng, shape, dtype):
    return np.asarray(rng.uniform(0, 120, shape) * (rng.random(shape) < 0.9)).astype(dtype)


def dense(rng, shape, dtype):
    """Contiguous, read-only, broadcast, transposed, or every other value backwards."""
    values = numbers(rng, shape, dtype)
    match rng.integers(6):
        case 0:
            values.flags.writeable = False
        case 1:
            return np.broadcast_to(values[:1], shape)
        case 2:
            return np.asfortranarray(values)
        case 3:
            return values.repeat(2, axis := rng.integers(len(shape)))[
                (*[slice(None)] * axis, slice(None, None, -2))
            ]
    return values


def batch(rng, rows, shape, dtype, depth=0, least=1, most=6):
    """`shape` has None where it varies. Its first `depth` axes are lists."""
    if None not in shape:
        return dense(rng, (rows, *shape), dtype)

    def example(shape, depth):
        sizes = [rng.integers(least, most + 1) if n is None else n for n in shape]
        if depth:
            return [example(shape[1:], depth - 1) for _ in range(sizes[0])]
        return numbers(rng, sizes, dtype)

    entries = [example(shape, depth) for _ in range(rows)]
    return ragged.from_lists(entries, tuple(shape), np.dtype(dtype), depth)


def any_batch(rng, dtype, least=1, most=6):
    """Of 1 to 4 axes an example, each of which may vary."""
    chance = rng.choice([0, 0.5])
    sizes = rng.integers(least, most + 1, rng.integers(1, 5)).tolist()
    shape = [None if rng.random() < chance else size for size in sizes]
    last = max((axis for axis, size in enumerate(shape) if size is None), default=0)
    return batch(rng, rng.integers(5), shape, dtype, rng.integers(last + 1), least, most)


def sliced(example, spans):
    """`spans` has a slice for each axis, of lists and arrays alike."""
    if isinstance(example, list):
        return [sliced(part, spans[1:]) for part in example[spans[0]]]
    return example[tuple(spans)]


def plain(values):
    """As nested lists of Python's values."""
    values = ragged.as_lists(values)
    return [*map(plain, values)] if isinstance(values, list) else values.tolist()


def keys_of(rows, place=0, seed=0):
    """What `run` gives the transform at this place."""
    return randomness.example_keys(seed, place, np.full(rows, 2), np.arange(rows))


def run(chain, values, dtype="f4", seed=0, leading_axes=1):
    """As a loader runs a feature's transforms."""
    types = [*["f4"] * (len(chain) - 1), dtype]
    steps = [Step("x", one, np.dtype(types[n]), n, False) for n, one in enumerate(chain)]
    drawn = np.full(len(values), 2), np.arange(len(values))
    return Runner(steps, seed, leading_axes).run({"x": values}, *drawn)["x"]
