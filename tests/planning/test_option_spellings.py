"""Options give the same choices from Python, from flags and from a plan."""

import argparse
import json

import numpy as np
import pytest

from scitfds.cli import conversion_flags
from scitfds.errors import UsageError
from scitfds.planning.choices import Choices


def from_flags(words):
    parser = argparse.ArgumentParser()
    conversion_flags.add_arguments(parser)
    return conversion_flags.request(parser.parse_args(["source.h5", *words])).choices


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (8, [8]),
        ((8, np.int64(4)), [8, 4]),
        (np.array([8, 4]), [8, 4]),
        (["8", "4"], [8, 4]),
        ("8x4", [8, 4]),
        (["8,", "4"], [8, 4]),
        (["y=8", "x=4"], {"y": 8, "x": 4}),
        ({"y": 8, "x": 4}, {"y": 8, "x": 4}),
    ],
)
def test_lengths_in_any_spelling(given, meant):
    choices = Choices.parse({"tile": given, "overlap": 0})
    assert (choices.tile, choices.overlap) == (meant, [0])
    assert from_flags(choices.as_flags()) == choices
    assert Choices.parse(json.loads(json.dumps(choices.as_json()))) == choices


@pytest.mark.parametrize("given", [0, [4, -1], True, 2.5, ["y=4", "4"], ["y=4", "y=2"], {"y": 0}])
def test_bad_lengths_are_refused(given):
    with pytest.raises(UsageError, match="'tile' must be whole numbers of 1 or more"):
        Choices.parse({"tile": given})


def test_overlap_needs_tile():
    with pytest.raises(UsageError, match="--overlap needs --tile"):
        from_flags(["--overlap", "0"])
