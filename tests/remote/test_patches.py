"""From a server, a patch costs the blocks that hold it, and has the source's values."""

import numpy as np
import pytest
import xarray as xr

import scitfds
from scitfds import Patches, transforms

SIDE, BLOCK = 1024, 4096  # a line of a map is as long as a block
SHAPE = (8, 16)
# Each line may straddle two blocks, and a record's head and tail tell where its values lie.
MOST_BYTES = (2 * SHAPE[0] + 8) * BLOCK


@pytest.fixture(scope="module")
def maps(root, tmp_path_factory):
    values = np.random.default_rng(0).random((4, SIDE, SIDE), "f4")
    fields = {"u": (("time", "y", "x"), values[1:]), "z": (("y", "x"), values[0])}
    source = xr.Dataset(fields, {"time": np.arange(3)})
    source.to_netcdf(path := tmp_path_factory.mktemp("maps") / "maps.nc")
    scitfds.convert(path, name="maps", data_dir=root / "data", static=["z"], keep_order=True)
    return source


def served(web, word):
    return sum(size for method, path, size in web.requests if method == "GET" and word in path)


@pytest.mark.parametrize("memory_budget", [1 << 20, 1 << 30])
def test_only_a_patchs_blocks_are_fetched(maps, web, memory_budget):
    options = {"patches": Patches(SHAPE), "batch_size": 3, "memory_budget": memory_budget}
    (batch,) = scitfds.batches("maps", data_dir=f"{web.url}/data", **options)
    for n, (y, x) in enumerate(batch["patch_corner"]):
        truth = maps.isel(time=n, y=slice(y, y + SHAPE[0]), x=slice(x, x + SHAPE[1]))
        np.testing.assert_equal([batch["u"][n], batch["z"][n]], [truth.u.values, truth.z.values])
    assert 0 < served(web, "tfrecord") <= 3 * MOST_BYTES
    assert 0 < served(web, "static-z") <= 3 * MOST_BYTES


def test_so_it_is_for_a_random_crop(maps, web, same):
    same("maps", f"{web.url}/data", features=["u"], transforms={"u": transforms.RandomCrop(SHAPE)})
    assert 0 < served(web, "tfrecord") <= 3 * MOST_BYTES


def test_what_fits_in_memory_is_fetched_once(maps, web):
    patches = Patches((512, 512), stride=512)
    epochs = scitfds.batches("maps", data_dir=f"{web.url}/data", batch_size=4, patches=patches)
    first = list(epochs)
    web.requests.clear()
    np.testing.assert_equal(list(epochs), first)
    assert not web.requests


@pytest.mark.parametrize(
    "patches",
    [
        Patches(SHAPE, per_example=3, foreground="u"),
        Patches((600, 700), stride=500, skip_missing=True),
    ],
)
def test_a_cache_gives_the_local_patches_and_spares_the_server(maps, web, same, tmp_path, patches):
    options = {"patches": patches, "cache_dir": tmp_path}
    same("maps", f"{web.url}/data", **options)
    web.requests.clear()
    same("maps", f"{web.url}/data", **options)
    assert served(web, "tfrecord") == served(web, "static-z") == 0
