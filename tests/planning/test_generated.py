"""Any source gives the values that its files really hold, or a refusal that names the cause."""

import os
import random

import h5py
import numpy as np
import pytest

from scitfds.errors import SourceError
from scitfds.planning import report
from scitfds.planning.choices import Ambiguity, Choices
from scitfds.planning.decide import decide
from scitfds.planning.read.parts import read_part
from scitfds.planning.survey import Survey, find_sources
from scitfds.support import nests
from tests.planning.generated import Generator
from tests.planning.helpers import texts
from tests.support import assert_same_bits

# The last ones have a truncated source, or a fault in a source of a source.
SEEDS = [*range(int(os.environ.get("SCITFDS_SEEDS", "40"))), 101, 409, 716]


@pytest.mark.parametrize("seed", SEEDS)
def test_real_values_or_a_refusal(seed, tmp_path, convert, capsys, monkeypatch):
    monkeypatch.setattr("scitfds.planning.propose._MOST_GAPS", 1000)
    case = Generator(tmp_path, seed).write()
    if case.causes:
        with pytest.raises(SourceError) as refusal:
            convert(case.sources, per="row", raw=True)
        assert any(cause in str(refusal.value) for cause in case.causes), case.causes
        return
    stored, notices = convert(case.sources, per="row", raw=True), capsys.readouterr().err
    for name, values in case.values.items():
        assert_same_bits(np.stack(stored[name]), values)
    assert notices.count("never written") == len(case.unwritten)
    assert all(rows in notices for rows in case.unwritten)


def write_jumble(path, seed):
    """Arrays, groups and attributes of all sorts. Returns the unique name of each."""
    draw, marks = random.Random(seed), []

    def add(name):
        marks.append(f"{name}{len(marks)}q")
        return marks[-1]

    def annotate(node):
        for _ in range(draw.choice([0, 0, 1, 2])):
            odd = [np.longdouble(1), h5py.Empty("f4"), node.file["/"].ref]
            node.attrs[add("note")] = draw.choice([3, "text", [1.5, 2], "", *odd])

    def fill(group, rows, depth):
        for _ in range(draw.randint(1, 3)):
            length = draw.choice([rows, rows, rows, 1, 3, 11, 400])
            values = draw.choice(
                [
                    np.arange(length),
                    np.ones((length, 5), "f4"),
                    np.float64(2),
                    texts(*"x" * length),
                    np.array([b"ab"] * length),
                    np.ones(length, np.longdouble),
                    np.empty((0, 3)),
                    h5py.Empty("i4"),
                    h5py.SoftLink("/nowhere"),
                ]
            )
            group[name := add("array")] = values
            if not isinstance(values, h5py.SoftLink):
                annotate(group[name])
        for _ in range(draw.choice([0, 1, 2]) if depth else 0):
            annotate(below := group.create_group(f"g{len(group)}"))
            if draw.random() < 0.8:
                fill(below, rows, depth - 1)

    with h5py.File(path, "w") as file:
        annotate(file)
        fill(file, draw.choice([6, 40]), depth=2)
        for number in range(draw.choice([0, 0, 4])):
            record = file.create_group(f"{draw.choice(['left', 'right'])}/run_{number}")
            record["signal"] = np.ones((900 + number, 8))
            for node in (record, record.parent, record["signal"]):
                annotate(node)
    return marks


def readings(survey, choices):
    """The conversion, or that of each answer to its question."""
    try:
        yield decide(survey, choices, lambda _: [])
    except Ambiguity:
        for per in ("row", "group", "array", "file"):
            yield from readings(survey, Choices(per=per)) if choices == Choices() else ()
    except SourceError:
        return


@pytest.mark.parametrize("seeds", np.array_split(range(5 * len(SEEDS)), 4))
def test_everything_is_a_feature_or_metadata_or_reported(seeds, tmp_path):
    checked = 0
    for seed in seeds.tolist():
        marks = write_jumble(path := tmp_path / f"{seed}.h5", seed)
        survey = Survey(find_sources([str(path)]), Choices())
        for found in readings(survey, Choices()):
            parts = (part for some in found.parts.values() for part in some)
            blocks = (block for part in parts for block in read_part(found.tables, part))
            # With --per array, an array's name is the value of a feature.
            origins = [nests.flatten(block.columns).get(("array",)) for block in blocks]
            told = "\n".join([*report.plan_lines(found), repr(found.metadata), repr(origins)])
            assert [mark for mark in marks if mark not in told] == [], (seed, found.example)
            checked += 1
    assert checked > len(seeds) // 2
