"""Which examples and features share their random draws."""

import numpy as np
import pytest

import scitfds
from scitfds.transforms import JitterPoints, RandomCrop, RotatePoints
from tests.planning.helpers import write


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, cloud = tmp_path_factory.mktemp("draws"), np.ones((3, 16, 3), "f4")
    arrays = {"a": cloud, "b": cloud, "c": cloud, "x": np.arange(3 * 4096).reshape(3, 64, 64)}
    return scitfds.convert(write(folder / "a.h5", arrays), name="d", data_dir=folder)


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_mention_in_a_subset_draws_anew(built, shuffle):
    def corners(subset, batch_size=32, **options):
        options |= {"shuffle": shuffle, "transforms": {"x": RandomCrop((8, 8))}}
        batches = scitfds.batches(built, batch_size=batch_size, subset=subset, **options)
        return [corner for batch in batches for corner in batch["x"][:, 0, 0].tolist()]

    repeated = [2, 0] * 16
    whole = corners(repeated)
    assert len(set(whole)) > 29
    assert set(corners([0, 2])) < set(whole)
    assert corners(repeated, 8, rank=1, world_size=2, start_step=1) == whole[24:]


@pytest.mark.parametrize("loader", [scitfds.batches, scitfds.load])
def test_noise_is_each_features_own_unless_it_is_given_to_them_together(built, loader):
    def first(transforms):
        (batch,) = loader(built, batch_size=3, transforms=transforms)
        return {name: np.asarray(values) for name, values in batch.items()}

    jitter, turn = JitterPoints(), RotatePoints("z")
    apart = first({"c": jitter, "b": jitter, "a": jitter})
    assert len({apart[name].tobytes() for name in "abc"}) == 3
    assert (apart["a"] == first({"a": jitter})["a"]).all()
    for alike in (first({("a", "b"): jitter}), first({"a": turn, "b": turn})):
        assert (alike["a"] == alike["b"]).all() and (alike["a"] != 1).any()


@pytest.mark.parametrize("loader", [scitfds.batches, scitfds.load])
def test_a_fill_value_is_neither_turned_nor_jittered(tmp_path, loader):
    cloud = np.ones((3, 16, 3), "i2")
    cloud[:, 5] = -99
    fills = {name: {"_FillValue": np.int16(-99)} for name in "ab"}
    source = write(tmp_path / "a.h5", {"a": cloud, "b": cloud}, fills)
    built = scitfds.convert(source, name="d", data_dir=tmp_path)
    for transform in (JitterPoints(), RotatePoints("z")):
        (batch,) = loader(built, batch_size=3, transforms={"a": transform, "b": transform})
        a, b = (np.asarray(batch[name]) for name in "ab")
        assert (np.isnan(a) == (cloud == -99)).all()
        assert np.array_equal(a, b, equal_nan=True) != transform.is_noise
