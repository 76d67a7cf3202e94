import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds import ScitfdsError, Windows
from tests import builders

TIMES = [*range(0, 200, 10), *range(300, 330, 10), *range(500, 600, 10)]


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    rows = [{"time": time, "value": np.float64(time / 7)} for time in TIMES]
    metadata = tfds.core.MetadataDict(time={"feature": "time", "step": 10})
    features, splits = (
        {"time": np.int64, "value": np.float64},
        {"train": rows[:28], "test": rows[28:]},
    )
    made = builders.make(
        tmp_path_factory.mktemp("series"), features, splits, ordered=True, metadata=metadata
    )
    return builders.prepare(made, num_shards=3)


def times(batches):
    return [
        row for b in batches for row in np.hstack([b["past"]["time"], b["future"]["time"]]).tolist()
    ]


@pytest.mark.parametrize("load", [scitfds.load, scitfds.batches])
@pytest.mark.parametrize("shuffle", [False, True])
def test_windows_span_neither_gap_nor_split(series, load, shuffle):
    batches = list(load(series, "train+test", batch_size=4, windows=Windows(3, 1), shuffle=shuffle))
    candidates = [TIMES[n : n + 4] for n in range(len(TIMES) - 3) if not n < 28 <= n + 3]
    assert sorted(times(batches)) == [some for some in candidates if some[-1] - some[0] == 30]
    assert (times(batches) == sorted(times(batches))) != shuffle


@pytest.mark.parametrize("load", [scitfds.load, scitfds.batches])
def test_stride_slices_and_labels(series, load):
    windows = Windows(back=2, ahead=2, stride=5)
    ((past, future),) = load(series, "train[3:15]", batch_size=9, windows=windows, labels=["value"])
    assert np.asarray(past["time"]).tolist() == [[30, 40], [80, 90]]
    np.testing.assert_array_equal(future["value"], np.array([[50, 60], [100, 110]]) / 7)


@pytest.mark.parametrize("load", [scitfds.load, scitfds.batches])
def test_without_a_clock_windows_stop_at_each_file(tmp_path, load):
    class InOrder(builders.Series, skip_registration=True):
        def _plan(self, sources):
            return scitfds.Plan(splits=super()._plan(sources).splits, ordered=True)

    source = builders.write_series(tmp_path / "source", files=4, rows=10, width=2)
    built = builders.prepare(InOrder(data_dir=tmp_path / "data"), source, num_shards=2)
    (batch,) = load(built, "train[2:]", batch_size=99, windows=Windows(9, 1), padded=True)
    truth = [np.random.default_rng(number).random((10, 2))[:9] for number in (1, 2)]
    np.testing.assert_array_equal(batch["past"]["x"], truth)


def test_mistakes_are_explained(series, load):
    with pytest.raises(ScitfdsError, match="longest run without a gap has 20"):
        scitfds.load(series, batch_size=1, windows=Windows())
    with pytest.raises(ScitfdsError, match="stored shuffled"):
        load(windows=Windows())
