"""Every HDF5 type comes back bit for bit through stock TFDS."""

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

from tests.planning.helpers import FILTERS, numbers, texts, write

NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
NAMES = ["B:VIMIN", "B_VIMIN", "a b", "a.b", "größe", "x(%)", "_hidden", "A", "a", "q'\"$"]


def random_type(rng, depth=0):
    kind = rng.choice(["number"] * 4 + ["bool", "enum", "fixed", "text", "vlen", "compound"])
    number = np.dtype(rng.choice(NUMBERS)).newbyteorder(rng.choice(["<", ">"]))
    if kind == "compound" and depth < 2:
        names = rng.choice(NAMES, rng.integers(1, 4), replace=False).tolist()
        types = [random_type(rng, depth + 1) for _ in names]
        shapes = [() if t.hasobject else random_shape(rng) for t in types]
        return np.dtype(list(zip(names, types, shapes, strict=True)))
    others = {
        "bool": np.dtype(bool),
        "enum": h5py.enum_dtype({"LOW": -3, "HIGH": 90}, ">i2"),
        "fixed": np.dtype(f"S{rng.integers(1, 9)}"),
        "text": h5py.string_dtype(),
        "vlen": h5py.vlen_dtype(number),
    }
    return others.get(kind, number)


def random_shape(rng):
    return tuple(rng.integers(1, 4, rng.integers(0, 3)).tolist())


def random_values(rng, dtype, shape):
    """Random bits, so NaNs with payloads, infinities, -0 and extreme integers all turn up."""
    values = np.zeros(shape, dtype)
    if dtype.names:
        for name in dtype.names:
            values[name] = random_values(rng, dtype[name].base, shape + dtype[name].shape)
    elif dtype.hasobject:
        base = h5py.check_vlen_dtype(dtype)
        for place in np.ndindex(shape):
            size = rng.integers(0, 4)
            text = "".join(rng.choice(list("aé日 \n"), size)).encode()
            values[place] = text if base is str else random_values(rng, base, (size,))
    elif dtype.kind == "b" or dtype.metadata:
        values[...] = rng.choice([0, 1] if dtype.kind == "b" else [-3, 90], shape)
    else:
        values = np.frombuffer(rng.bytes(values.nbytes), dtype).reshape(shape).copy()
        if dtype.kind == "f":
            values.flat[:4] = [-0.0, np.inf, -np.inf, np.nan][: values.size]
    return values


def leaves(name, values):
    if not values.dtype.names:
        return {name: values}
    each = (leaves(f"{name}/{field}", values[field]) for field in values.dtype.names)
    return {key: column for some in each for key, column in some.items()}


@pytest.mark.parametrize("seed", range(16))
def test_random_schemas_chunkings_and_filters(seed, tmp_path, convert):
    rng = np.random.default_rng(seed)
    rows, expected = int(rng.integers(1, 30 if seed % 4 else 700)), {}
    with h5py.File(tmp_path / "random.h5", "w") as file:
        for name in rng.choice(NAMES, rng.integers(2, 7), replace=False).tolist():
            dtype = random_type(rng)
            shape = (rows,) if dtype.hasobject else (rows, *random_shape(rng))
            values, options = random_values(rng, dtype, shape), {}
            if rng.random() < 0.7:
                options = {"chunks": tuple(int(rng.integers(1, n + 1)) for n in shape)}
                options.update({} if dtype.hasobject else rng.choice(FILTERS))
            dataset = file.create_dataset(name, shape, dtype, **options)
            dataset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, values, h5py.h5t.py_create(dtype))
            expected.update(leaves(name, values))
    stored = convert(tmp_path / "random.h5", zlib=bool(seed % 2))
    assert stored.names == set(expected)
    for name, values in expected.items():
        stored.assert_holds(name, values)


def test_big_endian_sequences_hold_what_the_file_does(tmp_path, convert):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (1,), h5py.vlen_dtype(">i4"))[0] = np.array([0x01020304, 5])
    assert b"\x01\x02\x03\x04\x00\x00\x00\x05" in path.read_bytes()
    assert convert(path)["a"][0].tolist() == [0x01020304, 5]


def test_enums_keep_their_names(tmp_path, convert):
    colour = h5py.enum_dtype({"RED": 0, "GREEN": 1}, "u1")
    arrays = {
        "colour": np.array([1, 0, 1], colour),
        "filled": np.array([1, 255, 0], colour),
        "level": np.array([10, 20, 10], h5py.enum_dtype({"LOW": 10, "HIGH": 20}, "i2")),
    }
    stored = convert(write(tmp_path / "a.h5", arrays))
    assert isinstance(stored.info.features["colour"], tfds.features.ClassLabel)
    assert stored.info.features["colour"].names == ["RED", "GREEN"]
    assert [stored[name] for name in arrays] == [values.tolist() for values in arrays.values()]
    assert stored.metadata["class_names"]["filled"] == ["RED", "GREEN"]
    assert stored.metadata["attributes"]["level"]["enum"] == {"LOW": 10, "HIGH": 20}


def test_types_that_tensorflow_lacks_are_skipped_by_name(tmp_path, convert, capsys):
    quad = h5py.h5t.IEEE_F64LE.copy()
    quad.set_size(16)
    quad.set_precision(128)
    quad.set_fields(127, 112, 15, 0, 112)
    record = h5py.h5t.create(h5py.h5t.COMPOUND, 20)
    record.insert(b"count", 0, h5py.h5t.STD_I32LE)
    record.insert(b"quad", 4, quad)
    path = write(tmp_path / "a.h5", {"x": numbers(3), "wide": np.ones(3, np.longdouble)})
    with h5py.File(path, "a") as file:
        file["links"] = np.array([file["x"].ref] * 3, h5py.ref_dtype)
        file["null"] = h5py.Empty("f4")
        h5py.h5d.create(file.id, b"record", record, h5py.h5s.create_simple((3,))).write(
            h5py.h5s.ALL, h5py.h5s.ALL, np.array([(7,), (8,), (9,)], [("count", "i4")])
        )
    stored = convert(path)
    assert stored.names == {"x", "record/count"} and stored["record/count"] == [7, 8, 9]
    assert set(stored.metadata["skipped"]) == {"wide", "links", "null", "record/quad"}
    notices = capsys.readouterr().err
    assert all(f"'{name}'" in notices for name in stored.metadata["skipped"])


def test_rarer_types_and_shapes(tmp_path, convert):
    hit = np.dtype([("charge", ">f4"), ("tag", "S2")])
    hits = np.array([(1.5, b"a"), (2.5, b"bc")], hit)
    times = np.array(["2020-03-04T05:06:07", "1969-01-01"], "M8[s]")
    arrays = {
        "time": times.astype(h5py.opaque_dtype(times.dtype)),
        "blob": np.array([b"a\0\0", b"\0b\0"], "V3"),
        "latin": np.array([b"caf\xe9", b""]),
        "none": np.zeros((2, 0), "u4"),
        "words": texts("a", "b", "c", "d").reshape(2, 2),
    }
    with h5py.File(write(tmp_path / "a.h5", arrays), "a") as file:
        file.create_dataset("hits", (2,), h5py.vlen_dtype(hit))[0] = hits
        grid = file.create_dataset("grid", (2, 2), h5py.vlen_dtype("i2"))
        grid[0, 0], grid[0, 1], grid[1, 1] = [1, 2], [3], [4]
        file.create_dataset(b"caf\xe9", data=[1, 2])
        file.create_dataset("cells", (2,), np.dtype(("i2", (3,))))[...] = [[1, 2, 3], [4, 5, 6]]
    stored = convert(tmp_path / "a.h5")
    stored.assert_holds("time", times.astype("i8"))
    assert stored.metadata["units"]["time"] == "s since 1970-01-01"
    assert stored["blob"] == [b"a\0\0", b"\0b\0"] and stored["latin"] == [b"caf\xe9", b""]
    stored.assert_holds("none", arrays["none"])
    stored.assert_holds("words", np.array([[b"a", b"b"], [b"c", b"d"]]))
    stored.assert_holds("hits/charge", [hits["charge"], hits["charge"][:0]])
    stored.assert_holds("hits/tag", [hits["tag"], hits["tag"][:0]])
    assert [v.tolist() for v in stored["grid/values"]] == [[1, 2, 3], [4]]
    assert [v.tolist() for v in stored["grid/lengths"]] == [[2, 1], [0, 1]]
    assert stored["caf\\xe9"] == [1, 2] and stored["cells"][1].tolist() == [4, 5, 6]
