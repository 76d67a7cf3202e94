"""An argument of the wrong type is refused, and never taken for true or for 1."""

import inspect

import numpy as np
import pytest

import scitfds
from scitfds import ScitfdsError, Windows, transforms


@pytest.mark.parametrize("function", [scitfds.batches, scitfds.load])
def test_every_switch_and_count_of_a_loader(data_dir, function):
    def load(**options):
        return function("made", **{"data_dir": data_dir, "batch_size": 10, **options})

    parameters = inspect.signature(function).parameters.values()
    switches = [one.name for one in parameters if one.annotation is bool]
    counts = [one.name for one in parameters if one.annotation in (int, int | None)]
    assert len(switches) == 6 and "batch_size" in counts
    for names, wrong in ((switches, ["False", 64, None]), ([*counts, "rank"], [True, "1", 1.0])):
        for name in names:
            for value in wrong:
                with pytest.raises(ScitfdsError, match="cache" if "cache" in name else name):
                    load(**{name: value})
    assert len(load(drop_remainder=np.True_, shuffle=np.False_, batch_size=np.int8(10))) == 10


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (Windows, {"time": True}),
        (Windows, {"time": "t", "step": "1"}),
        (Windows, {"time": "t", "step": np.nan}),
        (Windows, {"step": 1}),
        (Windows, {"within": True}),
        (Windows, {"within": []}),
        (Windows, {"within": {"done": "last"}}),
        (transforms.ImageNetEval, {"half_pixel_centers": "False"}),
        (transforms.JitterPoints, {"sigma": True}),
        (transforms.SubsamplePoints, {"count": 4, "aligned": False}),
        (transforms.RandomCrop, {"shape": b"88"}),
        (transforms.RandomFlip(0), {"values": np.ones((2, 2)), "seed": 0.5}),
        (scitfds.load_records, {"pattern": "none", "batch_size": 1, "scan_all": "no"}),
        (scitfds.load, {"name": "made", "batch_size": 1, "data_dir": 7}),
        (scitfds.as_numpy, {"dataset": "made"}),
        (scitfds.convert, {"source": "none", "overwrite": "False"}),
    ],
)
def test_the_arguments_of_the_rest(make, options):
    with pytest.raises(ScitfdsError, match=[*options][-1]):
        make(**options)
