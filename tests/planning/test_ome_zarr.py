"""OME-Zarr: an example is the finest level of an image, with its labels. All data is synthetic."""

import pytest
import zarr

from scitfds.errors import SourceError
from tests.planning.helpers import column, commands_in, numbers, planned
from tests.support import assert_same_bits


def write_pyramid(group, values, version, levels=("0", "1", "2"), axes="tczyx", scale=1.0):
    datasets = []
    for depth, name in enumerate(levels):
        named = {"dimension_names": list(axes)} if version == "0.5" else {}
        group.create_array(name, data=values[..., :: 2**depth, :: 2**depth].copy(), **named)
        steps = [*[1.0] * (len(axes) - 2), *[scale * 2**depth] * 2]
        datasets.append(
            {"path": name, "coordinateTransformations": [{"type": "scale", "scale": steps}]}
        )
    described = {"datasets": datasets}
    if version != "0.2":
        described["axes"] = [name if version == "0.3" else {"name": name} for name in axes]
    if version == "0.5":
        group.attrs["ome"] = {"version": version, "multiscales": [described]}
    else:
        group.attrs["multiscales"] = [{"version": version, **described}]


def write_image(group, version="0.4", seed=0, shape=(1, 2, 4, 16, 24), **options):
    image = numbers(*shape, dtype="u2", seed=seed)
    cells = (image[:, :1] > 50).astype("u4")
    write_pyramid(group, image, version, **options)
    write_pyramid(group.create_group("labels").create_group("cells"), cells, version, **options)
    return image, cells


def store(path, version="0.4"):
    return zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)


@pytest.mark.parametrize("version", ["0.2", "0.3", "0.4", "0.5"])
def test_inspect_offers_the_finest_level_with_its_labels(version, tmp_path, cli, offers):
    folder = tmp_path / "in"
    written = [
        write_image(store(folder / f"{name}.ome.zarr", version), version, seed)
        for seed, name in enumerate("ab")
    ]
    shown = cli("inspect", folder).out
    assert "level 0 with its labels" in shown and len(commands_in(shown)) == 1
    stored = offers(folder, "--name")
    assert stored.names == {"image", "labels/cells", "file"}
    stored.assert_holds("image", [image for image, _ in written])
    stored.assert_holds("labels/cells", [cells for _, cells in written])
    assert stored.metadata["axes"]["image"] == list("tczyx")


def test_levels_go_by_their_listed_order_and_skip_takes_the_next(tmp_path):
    image, cells = write_image(store(tmp_path / "a.zarr"), levels=("full", "2x", "1"))
    assert_same_bits(column(planned(tmp_path / "a.zarr"), "image")[0], image)
    found = planned(tmp_path / "a.zarr", skip="/full", label="cells")
    assert_same_bits(column(found, "image")[0], image[..., ::2, ::2])
    assert found.fields["labels/cells",].shape == cells[..., ::2, ::2].shape
    assert found.supervised_keys == ("image", "labels/cells")


def test_each_field_of_a_plate_is_an_example(tmp_path):
    plate, fields = store(tmp_path / "plate.zarr"), ["A/1/0", "A/2/0", "A/10/0", "B/1/0"]
    written = [write_image(plate.create_group(name), seed=n) for n, name in enumerate(fields)]
    found = planned(tmp_path / "plate.zarr")
    assert column(found, "group") == fields
    assert_same_bits(column(found, "image"), [image for image, _ in written])
    assert_same_bits(column(found, "labels/cells"), [cells for _, cells in written])


def test_a_pixel_size_that_differs_comes_with_each_image(tmp_path):
    for name, scale in (("a", 0.5), ("b", 0.75)):
        write_image(store(tmp_path / f"{name}.zarr"), scale=scale)
    said = column(planned(tmp_path), "@multiscales")
    assert ["0.75" in text for text in said] == [False, True]


def test_labels_of_another_size_are_pointed_out(tmp_path):
    root = store(tmp_path / "a.zarr")
    write_pyramid(root, numbers(16, 16), "0.4", axes="yx")
    write_pyramid(root.create_group("labels/cells"), numbers(8, 8, dtype="u1"), "0.4", axes="yx")
    assert any("No level of 'labels/cells'" in n for n in planned(tmp_path / "a.zarr").notices)


def test_other_readings_stay_open(tmp_path):
    image, _ = write_image(store(tmp_path / "a.zarr"))
    assert len(planned(tmp_path / "a.zarr", per="file").fields) == 7
    slices = planned(tmp_path / "a.zarr", arrays="/0", axis=2)
    assert_same_bits(column(slices, "0")[3], image[:, :, 3])


@pytest.mark.parametrize("said", ["none", [], [{"datasets": 3}], [{"datasets": [{"path": "z"}]}]])
def test_multiscales_that_describe_nothing_are_only_an_attribute(said, tmp_path):
    root = store(tmp_path / "a.zarr")
    root["x"], root.attrs["multiscales"] = numbers(5, 3), said
    assert planned(tmp_path / "a.zarr").counts == {"train": 5}


def test_a_store_that_is_no_image_among_images(tmp_path):
    write_image(store(tmp_path / "a.zarr"))
    store(tmp_path / "b.zarr")["x"] = numbers(5, 3)
    with pytest.raises(SourceError, match=r"b\.zarr.*no OME-Zarr image"):
        planned(tmp_path)
