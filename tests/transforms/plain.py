"""The built-in transforms in plain NumPy, an example at a time: the twins of their kernels."""

import numpy as np

from scitfds import transforms
from scitfds.support import ragged
from scitfds.transforms import randomness
from scitfds.transforms.missing import Masked
from scitfds.transforms.randomness import fractions
from tests.transforms.batches import keys_of, sliced


def run(chain, values, dtype="f4", skipped=0):
    """A list of examples, as `batches.run` should give them. `skipped` is 1 for windows."""
    examples = list(ragged.as_lists(values))
    for place, transform in enumerate(chain):
        wanted = np.dtype(dtype if place == len(chain) - 1 else "f4")
        keys = keys_of(len(examples), place)[:, None]
        with np.errstate(all="ignore"):
            pairs = zip(examples, keys, strict=True)
            examples = [applied(transform, x, key, wanted, skipped) for x, key in pairs]
    return examples


def each(function, example):
    if isinstance(example, list):
        return [each(function, part) for part in example]
    return np.asarray(function(np.asarray(example)))


def least_shape(example):
    if isinstance(example, list):
        return [len(example), *np.min([*map(least_shape, example)], axis=0)]
    return np.shape(example)


def applied(transform, example, key, dtype, skipped):
    def real(x):
        return x.astype("f8" if x.itemsize > 4 else "f4")

    def rounded(function):
        return each(lambda x: np.asarray(function(x)).astype("f4").astype(dtype), example)

    match transform:
        case transforms.RandomCrop() | transforms.RandomFlip():
            sizes = least_shape(example)
            places = [range(skipped, len(sizes))[axis] for axis in transform.axes]
            return sliced(example, spans(transform, key, sizes, places))
        case transforms.SubsamplePoints(count):
            return example[np.resize(shuffled(key, len(example))[:count], count)]
        case transforms.RotatePoints(columns=columns):
            angle, (along, across, cross) = (
                2 * np.pi * fractions(key, "rotate"),
                transform.matrices(),
            )
            turn = along + np.cos(angle) * across + np.sin(angle) * cross
            return moved(example, columns, lambda xyz: xyz @ turn.astype(xyz.dtype))
        case transforms.JitterPoints(sigma, clip, columns=columns):
            noise = (sigma * normals(key, 3 * len(example))).clip(-clip, clip).reshape(-1, 3)
            return moved(example, columns, lambda xyz: xyz + noise)
        case transforms.Log1p():
            return rounded(lambda x: np.log1p(real(x).astype("f8")))
        case transforms.MeanNormalize():
            parts = ragged.arrays_in(each(lambda x: x.astype("f8").ravel(), example))
            every = np.concatenate([[], *parts])
            mean = every[np.isfinite(every)].sum() / max(1, np.isfinite(every).sum())
            return rounded(lambda x: real(x) / float(mean or 1))
        case transforms.Standardize(mean=mean, std=std, missing=missing):

            def scaled(x):
                found = (x.astype("f8") - mean) / std
                return found if np.isnan(missing) else np.where(np.isfinite(x), found, missing)

            return rounded(scaled)
        case Masked(inner, fills):

            def masked(x):
                if x.dtype == bool:
                    return x
                return np.where(
                    np.isin(x, fills) | np.isinf(x), np.nan, x.astype(np.result_type(x, "f4"))
                )

            return applied(inner, each(masked, example), key, dtype, skipped)


def spans(transform, key, sizes, axes):
    found = [slice(None)] * len(sizes)
    if isinstance(transform, transforms.RandomFlip):
        for axis, drawn in zip(axes, fractions(key, "mirror", len(axes))[0], strict=True):
            found[axis] = slice(None, None, -1 if drawn < 0.5 else 1)
        return found
    for axis, length, drawn in zip(
        axes, transform.shape, fractions(key, "crop", len(axes))[0], strict=True
    ):
        start = int(drawn * (sizes[axis] - length + 1))
        found[axis] = slice(start, start + length)
    return found


def shuffled(key, count):
    order = np.arange(count)
    for n, drawn in enumerate(fractions(key, "subsample", count)[0]):
        other = n + int(drawn * (count - n))
        order[n], order[other] = order[other], order[n]
    return order


def normals(key, count):
    stream = randomness._mixed(key, randomness.salt_of("jitter"))
    bits = randomness._mixed(stream, np.arange(count // 2 + 1))
    uniform = ((bits >> 33).astype("f4") + 0.5).astype("f8") / 2**31
    radius, angle = np.sqrt(-2 * np.log(uniform)), bits.astype("i4") * (np.pi / 2**32)
    pairs = np.where(bits >> 32 & 1, -1, 1) * np.cos(angle), np.sin(angle)
    return (radius * pairs).T.ravel()[:count]


def moved(points, columns, move):
    points = points.astype("f8" if points.dtype == "f8" else "f4")
    points[:, columns] = move(points[:, columns])
    return points
