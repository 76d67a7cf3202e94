"""Real files give the outcome that their manifest expects, with h5py's values."""

import re

import h5py
import numpy as np
import pytest
import xarray


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("pointcloud/lidar_clusters_pointnet.h5", {"train": 32}),
        ("pointcloud/modelnet40_fake_test0.h5", {"test": 8}),
        ("dtypes/blosc_volume.h5", {"train": 100}),
        ("dtypes/float16_to_quad.h5", {"train": 5}),
        ("dtypes/vlen.hdf5", {"train": 3}),
    ],
)
def test_arrays_at_the_root(name, counts, corpus, convert):
    stored = convert(corpus / name)
    assert stored.counts == counts
    with h5py.File(corpus / name, locking=False) as file:
        assert stored.names == set(file) - {"longdouble", "quadprecision"}
        for feature in stored.names:
            stored.assert_holds(feature, file[feature][...])


def test_digits_in_two_files(corpus, convert):
    stored = convert(corpus / "images_h5")
    assert stored.counts == {"test": 10000, "train": 5678}
    (batch,) = stored.builder.as_dataset("test").batch(10000).as_numpy_iterator()
    with h5py.File(corpus / "images_h5/mnist_test.hdf5", locking=False) as file:
        for name in file:
            np.testing.assert_array_equal(batch[name], file[name])


def test_compounds_enums_and_frames(corpus, convert):
    with h5py.File(corpus / "dtypes/compound_bigendian.h5", locking=False) as file:
        stored, rows = convert(file.filename), file["CompoundChunked"][...]
    for name in rows.dtype.names:
        stored.assert_holds(name, rows[name])
    enum = convert(corpus / "dtypes/enum_bigendian.h5")
    assert enum.info.features["EnumTest"].names == ["RED", "GREEN", "BLUE", "WHITE", "BLACK"]
    assert enum["EnumTest"] == [0, 1, 2, 3, 4] * 2
    frame = convert(corpus / "pandas/fixed_cta_coords.hdf")
    assert (frame.counts, len(frame.names)) == ({"train": 500}, 9)


def test_wide_events_and_graphs(corpus, convert):
    events = convert(corpus / "hep/fact_gamma_columns.hdf5")
    assert (events.counts, len(events.info.features)) == ({"train": 1000}, 263)
    with h5py.File(corpus / "groups/deeprank_graphs.hdf5", locking=False) as file:
        graphs = convert(file.filename)
        groups = [file[name] for name in graphs["group"]]
        assert len(groups) == len(file) == 5
        for name in graphs.names - {"group"}:
            graphs.assert_holds(name, [group[name][()] for group in groups])


def test_the_lzo_filter_is_named(corpus, cli):
    done = cli("inspect", corpus / "dtypes/table_lzo.h5")
    assert done.code == 1 and "lzo (id 305)" in done.err


def test_meters(corpus, answers):
    results = answers(corpus / "pandas/table_nilmtk_energy.h5")
    assert [result.counts["train"] for result in results] == [14, 14, 14, 14, 42]


def test_gravitational_strain(corpus, answers):
    with h5py.File(corpus / "timeseries/gwosc_H1_GW150914.hdf5", locking=False) as file:
        windows, whole = answers(file.filename)
        windows.assert_holds("strain/Strain", file["strain/Strain"][...].reshape(32, 4096))
        windows.assert_holds("quality/simple/DQmask", file["quality/simple/DQmask"][...])
        whole.assert_holds("strain/Strain", [file["strain/Strain"][...]])


def test_a_satellite_scene(corpus, answers):
    with xarray.open_dataset(path := corpus / "netcdf/goes_cloud_top_height.nc") as file:
        heights = file["HT"].values
    scene, _ = answers(path)
    assert np.isnan(heights).any()
    np.testing.assert_array_equal(scene["HT"], [heights])


def test_neutrino_events(corpus, cli, convert):
    path = corpus / "hep/km3net_ragged_hits.h5"
    asked = cli("inspect", path).out
    assert re.findall(r"^  ([\d,]+) examples?:", asked, re.MULTILINE)[0] == "2"
    ragged = [["hits", "/hits/_indices"], ["tracks", "/reco/tracks/group_id", "ids"]]
    events = convert(path, ragged=ragged)
    with h5py.File(path, locking=False) as file:
        events.assert_holds("hits/time", np.split(file["hits/time"][...], [21176]))
        tracks = file["reco/tracks"][...]
    events.assert_holds("reco/tracks/E", [tracks["E"][tracks["group_id"] == n] for n in (0, 1)])
