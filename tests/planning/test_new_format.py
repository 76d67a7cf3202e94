"""A format that the product has never heard of works once it is registered."""

import contextlib
import dataclasses
import functools
import json

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.formats import registry
from scitfds.formats.base import Claim, FormatOptions, one_table_each
from scitfds.formats.contents import Array, Contents, Element
from scitfds.formats.parts import Field
from scitfds.formats.stamps import stamp_of
from tests.planning.helpers import Stored, numbers, write


@dataclasses.dataclass(frozen=True)
class JsonOptions:
    number_type: str = "int64"


class JsonReader:
    def __init__(self, path, dtype):
        self.arrays = {k: np.array(v, dtype) for k, v in json.loads(path.read_text()).items()}

    def read(self, array, *ranges):
        return [self.arrays[array.key][(*ranges, ...)]]

    def variable_bytes(self, arrays):
        return 0


def open_json(path, dtype):
    return contextlib.nullcontext(JsonReader(path, dtype))


class JsonArrays:
    """Named arrays. As text, the files would otherwise be taken for CSV."""

    name = "JSON"
    options = FormatOptions(
        "json",
        JsonOptions,
        add_flags=lambda parser: parser.add_argument("--number_type", default="int64"),
        from_flags=lambda args: JsonOptions(args.number_type),
    )

    def claim(self, path):
        return Claim.of(strong=path.suffix == ".arrays")

    claim_in_folder = claim

    def describe(self, paths, options):
        return [self._contents(path, self.options.parse(options).number_type) for path in paths]

    def _contents(self, path, dtype):
        arrays = [
            Array(key, (key,), (key,), key, values.shape, (Element((), values.dtype),))
            for key, values in JsonReader(path, dtype).arrays.items()
        ]
        return Contents(path, arrays=arrays, open=functools.partial(open_json, path, dtype))


class ByteTable:
    fields, metadata, notices, skipped = {"byte": Field(np.dtype("u1"))}, {}, [], {}

    def __init__(self, path):
        self.path, self.num_rows, self.stamps = path, path.stat().st_size, [stamp_of(path)]

    def ranges(self):
        return [(0, self.num_rows)]

    def read(self, start, stop):
        yield {"byte": np.fromfile(self.path, "u1")[start:stop]}


class Bytes:
    """A table with a row for each byte."""

    name, options = "byte", None

    def claim(self, path):
        return Claim.of(strong=path.suffix == ".bytes")

    claim_in_folder = claim

    def describe(self, paths, options):
        return one_table_each(paths, lambda: [ByteTable(path) for path in paths])


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, JsonArrays(), Bytes()])


def write_json(path, **arrays):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({key: values.tolist() for key, values in arrays.items()}))
    return path


def test_arrays_are_inspected_planned_converted_and_verified(tmp_path, cli):
    folder, plan, where = tmp_path / "in", tmp_path / "plan.json", ("--data_dir", tmp_path / "data")
    x = numbers(9, 4, dtype="i2")
    write_json(folder / "train.arrays", x=x[:6], y=np.arange(6), scale=np.array(7))
    write_json(folder / "test.arrays", x=x[6:], y=np.arange(3), scale=np.array(7))
    (folder / "notes.txt").write_text("not data")
    flags = "--name", "toy", "--number_type", "int16", "--keep_order", "--save_plan", plan
    lines = [" ".join(line.split()) for line in cli("inspect", folder, *flags).out.splitlines()]
    assert lines[0] == f"{folder / 'test.arrays'}: JSON, the first of 2 files"
    assert {"x (3, 4) int16", "Took the JSON files, and passed over 'notes.txt'."} <= set(lines)
    assert json.loads(plan.read_text())["options"]["json"] == {"number_type": "int16"}

    assert cli("convert", "--plan", plan, *where).code == 0
    stored = Stored(tfds.builder_from_directory(tmp_path / "data/toy/1.0.0"))
    stored.assert_holds(("x", "train"), x[:6])
    stored.assert_holds(("x", "test"), x[6:])
    assert stored.metadata["arrays"] == {"scale": 7}
    assert "every value matches" in cli("verify", "toy", "--manual_dir", folder, *where).out


def test_arrays_get_the_questions_that_hdf5_gets(tmp_path, answers):
    hits = numbers(20, 3, dtype="i8")
    path = write_json(tmp_path / "a.arrays", hits=hits, n_hits=np.array([8, 0, 12]))
    events, *_, whole = answers(path, cause="tie")
    events.assert_holds("hits", [hits[:8], hits[:0], hits[8:]])
    whole.assert_holds("hits", [hits])


def test_a_table_is_inspected_and_converted(tmp_path, cli, convert):
    path = tmp_path / "a.bytes"
    path.write_bytes(bytes(range(6)))
    assert "One example is one row: 6 in all" in cli("inspect", path).out
    convert(path, window=3).assert_holds("byte", np.arange(6, dtype="u1").reshape(2, 3))


def test_options_belong_to_their_format(tmp_path, convert):
    path = write_json(tmp_path / "a.arrays", x=np.arange(3))
    convert(path, json={"number_type": "uint8"}).assert_holds("x", np.arange(3, dtype="u1"))
    with pytest.raises(scitfds.ScitfdsError, match="no json option 'typo'"):
        convert(path, json={"typo": 1})
    with pytest.raises(scitfds.ScitfdsError, match="--number_type is for JSON files, not HDF5"):
        convert(write(tmp_path / "a.h5", {"x": numbers(3)}), json={"number_type": "uint8"})
