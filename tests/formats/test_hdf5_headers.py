"""The short ways through HDF5's headers, against h5py's own."""

import h5py
import numpy as np
import pytest

from scitfds.formats.direct.layouts import end_to_end, plain_reads
from scitfds.formats.hdf5.files import attributes_of
from scitfds.formats.hdf5.format import Hdf5
from scitfds.formats.hdf5.links import links_in


@pytest.mark.parametrize("libver", ["earliest", "v110"])
@pytest.mark.parametrize("track_order", [False, True])
@pytest.mark.parametrize("count", [0, 3, 300])
def test_links_come_in_h5pys_order(tmp_path, libver, track_order, count):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        group = file.create_group("g", track_order=track_order)
        for number in np.random.default_rng(0).permutation(count):
            group[f"é{number}"] = number if number % 3 else h5py.SoftLink("/g")
        assert [link[:2] for link in links_in(group.id)] == [
            (n, group.id.links.get_info(n).type) for n in group.id
        ]


@pytest.mark.parametrize(
    "value",
    [
        1.5,
        np.array(3, h5py.enum_dtype({"a": 3}, ">i2")),
        np.float16(2),
        np.arange(3, dtype=">u2"),
        np.ones((0, 2)),
        True,
        "é",
        1j,
    ],
)
def test_attributes_are_h5pys(tmp_path, value):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["é"] = value
        assert repr(attributes_of(file)) == repr(dict(file.attrs))


@pytest.mark.parametrize("userblock", [0, 512])
def test_only_arrays_that_lie_in_the_file_are_read_from_it(tmp_path, userblock):
    path, values = tmp_path / "a.h5", np.arange(9, dtype=">i4")
    with h5py.File(path, "w", userblock_size=userblock) as file:
        file["a"], file["b"], file["empty"] = values[:4], values[4:], values[:0]
        file.create_dataset("unwritten", (3,), ">i4")
        file.create_dataset("chunked", data=values, chunks=(9,))
        file.create_dataset("outside", data=values, external=[(str(tmp_path / "raw"), 0, 36)])
    (contents,) = Hdf5().describe([path], {})
    assert list(contents.layouts) == ([] if userblock else [b"/a", b"/b"])
    assert ("unwritten",) in contents.gaps
    if layouts := list(contents.layouts.values()):
        assert end_to_end(layouts, contents.stamps[0]).tolist() == values.tolist()
        with h5py.File(path, "a") as file:
            file["later"] = np.ones(1000)
        assert end_to_end(layouts, contents.stamps[0]) is None


@pytest.mark.parametrize("options", [{}, {"libver": "v110"}, {"userblock_size": 512}])
@pytest.mark.parametrize("way", [Hdf5().locate, lambda paths: Hdf5().describe(paths, {})])
def test_the_quick_walk_finds_what_the_plain_one_does(tmp_path, options, way):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["g/a"], file["g/b"] = np.ones(2), np.ones(3)
    with h5py.File(path := tmp_path / "a.h5", "w", **options) as file:
        for n, dtype in enumerate([">i2", "f4", "?", "S3", "g", "i1,f8", h5py.string_dtype()]):
            group = file.create_group(f"g{n}", track_order=n % 2)
            for name, shape in {"z": (), "large": (9000, 8), "empty": (0, 2), "a": (3,)}.items():
                group.create_dataset(name, shape, dtype)[...] = (
                    "a" if n == 6 else np.ones(shape, dtype)
                )
            group["_nc4_non_coord_x"], group["null"] = np.ones(2), h5py.Empty("f4")
            group["hard"], group["soft"] = group["a"], h5py.SoftLink("a")
            group["z"].attrs["units"] = "m"
        file.move("g1/a", "g0/moved")
        file["far"], file["same"] = h5py.ExternalLink("other.h5", "g"), h5py.SoftLink("g2")
    with plain_reads():
        (plain,) = way([path])
    (quick,) = way([path])
    assert len(plain.arrays) > 40
    for name in ("arrays", "attributes", "layouts", "skipped", "problems", "gaps", "linked"):
        assert repr(getattr(quick, name)) == repr(getattr(plain, name))
