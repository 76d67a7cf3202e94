"""Planning for `scitfds.open`: its questions, its indexes and its static fields."""

import pickle
import shlex
import subprocess
import sys
import types

import h5py
import numpy as np
import pytest

from scitfds.errors import SourceError, UsageError
from scitfds.inplace.plans import planned
from scitfds.planning.choices import Ambiguity
from scitfds.planning.keywords import with_keywords
from scitfds.planning.read.handles import open_table
from scitfds.support.types import Region
from tests.planning import helpers
from tests.planning.helpers import numbers, write


def opened(source, cache_dir=None, plan=None, **options):
    return planned(source if isinstance(source, list) else [source], options, plan, cache_dir)


@pytest.mark.parametrize("several", [False, True])
def test_a_question_lists_calls_that_work(tmp_path, several):
    (folder := tmp_path / 'it\'s --per "odd"').mkdir()
    arrays = {"a": numbers(40, 30), "b": numbers(50, 30)}
    paths = [write(folder / f"{n}.h5", arrays) for n in range(1 + several)]
    with pytest.raises(Ambiguity) as asked:
        opened(paths, tmp_path / "cache", splits={"train": 1.0})
    assert "Make the call" in str(asked.value) and "scitfds convert" not in str(asked.value)
    lines = str(asked.value).splitlines()[2:]
    assert len(lines) >= 4
    for head, call in zip(lines[::2], lines[1::2], strict=True):
        found = eval(call, {"scitfds": types.SimpleNamespace(open=opened)})
        assert found.conversion.counts == {"train": int(head.split()[0])}
        assert found.choices.splits == {"train": 1.0} and found.cache


@pytest.mark.parametrize(
    ("message", "respelled"),
    [
        ("If so, add --per file; else --axis N.", 'If so, add `per="file"`; else `axis=N`.'),
        ("Leave it out with --skip.", "Leave it out with `skip=`."),
        (
            "--splits leaves 'a' empty. Add --stack.",
            "`splits=` leaves 'a' empty. Add `stack=True`.",
        ),
        ("Add: --carry @run 'a b' --x", "Add: `carry=` @run 'a b' --x"),
        ("Add: --carry @run 'a b'", 'Add: `carry=["@run", "a b"]`'),
        ("To keep them, add --split_by file.", 'To keep them, add `split_by="file"`.'),
        (
            "as in --tile y=64 x=32 or --tile 8 8.",
            'as in `tile={"y": 64, "x": 32}` or `tile=[8, 8]`.',
        ),
        (
            "Give --decimal , for it (--no_header).",
            'Give `csv={"decimal": ","}` for it (`csv={"header": False}`).',
        ),
        ("Give --skip_footer 1 to drop it", 'Give `csv={"skip_footer": 1}` to drop it'),
        ("Run `ptrepack --per` on a--per --other", "Run `ptrepack --per` on a--per --other"),
        ("Run:\n  scitfds convert a --per file", "Run:\n  scitfds convert a --per file"),
    ],
)
def test_flags_are_respelled_as_keywords(message, respelled):
    assert with_keywords(message) == respelled


def test_errors_and_notices_name_keywords(tmp_path):
    for n in range(2):
        write(tmp_path / f"{n}.h5", {"x": numbers(5 + n, 2)}, {"/": {"run": n}})
    with pytest.raises(UsageError, match=r'`per="file"` cuts nothing\. Drop it or `axis=`'):
        opened(tmp_path, per="file", axis=0)
    assert any(n.endswith('Add: `carry=["@run"]`') for n in opened(tmp_path).notices)


def test_the_convert_command_has_a_formats_options(tmp_path, cli):
    (path := tmp_path / "a.csv").write_text("1;2\n3;4\n")
    found = opened(path, csv={"header": False, "delimiter": ";", "missing_values": ["-", "?"]})
    words = shlex.split(found.convert_command)
    assert {"--no_header", "--delimiter=;", "--missing_values=-"} <= {*words}
    assert "2 in all" in cli("inspect", *words[2:]).out


@pytest.mark.parametrize("options", [{}, {"per": "file"}, {"window": 4}, {"tile": [2, 2]}])
def test_each_file_is_opened_once_until_the_first_values(tmp_path, monkeypatch, options):
    x = numbers(12, 4, 6)
    for n in range(3):
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            file.create_dataset("x", data=x, chunks=(4, 2, 3), compression="gzip")
            file["y"], file["grid"] = np.arange(12) % 2, np.arange(6.0)
    names, real = [], h5py.h5f.open
    monkeypatch.setattr(
        h5py.h5f, "open", lambda name, *a, **k: (names.append(name), real(name, *a, **k))[1]
    )
    found = pickle.loads(pickle.dumps(opened(tmp_path, splits={"a": 0.7, "b": 0.3}, **options)))
    for table, index in zip(found.conversion.tables, found.indexes, strict=True):
        handle = open_table(table, index)
        for column in handle.fields:
            handle.chunking(column), handle.extents(column), handle.shapes(column)
        assert handle.take(np.arange(table.num_rows))["x",].sum() == pytest.approx(x.sum(), 1e-3)
    assert len(names) == 3


def test_a_small_array_of_a_rewritten_file_is_not_read_from_its_old_place(tmp_path):
    conversion = helpers.planned(path := write(tmp_path / "a.h5", {"x": np.arange(9)}))
    write(path, {"before": np.zeros(50), "x": np.arange(9) + 1})
    assert helpers.column(conversion, "x") == [*range(1, 10)]


@pytest.mark.parametrize("repeated", [False, True])
def test_regions_of_a_static_field(tmp_path, repeated):
    land = numbers(6, 7, seed=1)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["x"] = numbers(5, 6, 7)
        file["land"] = (np.stack([land] * 5) if repeated else land).astype(">f4")
        file.attrs["reference"] = file["x"].ref
    (table,) = pickle.loads(pickle.dumps(opened(path, static="land"))).conversion.static
    handle, rows, corners = open_table(table), np.zeros(3, int), np.array([[0, 0], [4, 1], [2, 3]])
    taken = handle.take(rows, regions={("land",): Region((1, 0), corners, (3, 2))})["land",]
    np.testing.assert_array_equal(taken, [land[y : y + 2, x : x + 3] for x, y in corners])
    np.testing.assert_array_equal(handle.take(rows)["land",], [land] * 3)
    write(path, {"x": numbers(2)})
    with pytest.raises(SourceError, match="after the sources were opened"):
        handle.take(rows)


def test_a_patch_of_a_static_field_that_fits_no_memory(tmp_path):
    write(path := tmp_path / "a.h5", {"x": numbers(5, 3)})
    with h5py.File(tmp_path / "land.h5", "w") as file:
        file.create_dataset("land", (10**6, 10**6), "f4", chunks=(500, 500))[7:9, 3:5] = 2
    found = opened(path, static=tmp_path / "land.h5")
    region = {("land",): Region((0, 1), np.array([[7, 3]]), (2, 3))}
    taken = open_table(found.conversion.static[0]).take(np.array([0]), regions=region)
    assert taken["land",].tolist() == [[[2, 2, 0]] * 2]
    assert {stamp.path.name for stamp in found.stamps} == {"a.h5", "land.h5"}


def test_no_tensorflow_is_imported_and_nothing_is_written(tmp_path):
    write(tmp_path / "a.h5", {"x": numbers(5, 3)})
    code = "import sys; from scitfds.inplace.plans import planned; "
    code += "planned(sys.argv[1:], {}, None, None); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
