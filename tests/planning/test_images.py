"""--images, against Pillow and stock TFDS."""

import io

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import scitfds
from scitfds.errors import SourceError, UsageError
from tests.planning.helpers import column, numbers, planned


def encoded(pixels, kind="PNG", mode=None, **options):
    out, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(out, kind, **options)
    return out.getvalue()


def parquet(folder, **columns):
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), folder / "rows.parquet", row_group_size=2)
    return folder


RGB = [numbers(6, 8, 3, dtype="u1", seed=seed) for seed in range(4)]
GREY = RGB[0][..., 0]


def test_inspect_offers_a_struct_of_bytes_and_path(tmp_path, offers):
    rows = [{"bytes": encoded(one), "path": f"{n}.png"} for n, one in enumerate(RGB)]
    source = parquet(tmp_path / "source", photo=rows, pose=[[0.5, 1]] * 4)
    stored = offers(source, "--images")
    assert type(stored.info.features["photo"]) is tfds.features.Image
    assert stored.info.features["pose"].shape == (2,)
    stored.assert_holds("photo", RGB)
    assert stored["photo_path"] == [b"0.png", b"1.png", b"2.png", b"3.png"]
    skipped = stored.builder.as_dataset("train", decoders={"photo": tfds.decode.SkipDecoding()})
    assert [one["photo"].numpy() for one in skipped] == [row["bytes"] for row in rows]
    for dataset in stored.builder.data_dir, scitfds.open(source, images="photo"):
        (batch,) = scitfds.load(dataset, "train", batch_size=4)
        assert np.array_equal(batch["photo"], RGB)


def test_every_kind_of_png_keeps_its_values(tmp_path, convert):
    deep, rgba = GREY.astype("u2") * 601, numbers(6, 8, 4, dtype="u1")
    palette = Image.fromarray(RGB[0]).quantize(5)
    indexed = io.BytesIO()
    palette.save(indexed, "PNG", transparency=1)
    kinds = {
        "grey": (encoded(GREY), GREY[..., None]),
        "deep": (encoded(deep), deep[..., None]),
        "rgba": (encoded(rgba), rgba),
        "veiled": (encoded(rgba[..., :2]), rgba[..., [0, 0, 0, 1]]),
        "bits": (encoded(GREY > 50), np.uint8(255) * (GREY > 50)[..., None]),
        "palette": (indexed.getvalue(), np.array(Image.open(indexed).convert("RGBA"))),
    }
    source = parquet(tmp_path / "source", **{k: [file] * 2 for k, (file, _) in kinds.items()})
    stored = convert(source, images=[*kinds])
    (batch,) = scitfds.batches(stored.builder.data_dir, "train", batch_size=2)
    for name, (_, pixels) in kinds.items():
        stored.assert_holds(name, [pixels] * 2)
        assert batch[name].dtype == pixels.dtype and np.array_equal(batch[name], [pixels] * 2)


@pytest.mark.parametrize("form", ["vlen", "strings", "padded"])
def test_rows_of_bytes_in_hdf5(tmp_path, form):
    files = [encoded(numbers(9 + n, 8, 3, dtype="u1"), "JPEG") for n in range(3)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if form == "vlen":
            rows = file.create_dataset("frames", (3,), h5py.vlen_dtype("u1"))
            rows[:] = [np.frombuffer(one, "u1") for one in files]
        else:
            rows = np.array(files)
            file["frames"] = rows if form == "strings" else rows.view("u1").reshape(3, -1)
        file["angle"] = [1.0, 2, 3]
    opened = scitfds.open(tmp_path / "a.h5", images="frames")
    assert scitfds.info(opened).features["frames"].shape == (None, 8, 3)
    wanted = [np.array(Image.open(io.BytesIO(one))) for one in files]
    (batch,) = scitfds.batches(opened, "train", batch_size=3)
    assert all(map(np.array_equal, batch["frames"], wanted))


def test_patches_and_crops_of_large_images_in_place(tmp_path):
    images = [numbers(600 + n, 600, 3, dtype="u1") for n in range(2)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("scan", (2,), h5py.vlen_dtype("u1"))
        rows[:] = [np.frombuffer(encoded(one, compress_level=0), "u1") for one in images]
    opened, patches = scitfds.open(tmp_path / "a.h5", images="scan"), scitfds.Patches((5, 4))
    for budget in ({}, {"memory_budget": 1 << 20}):
        (batch,) = scitfds.batches(opened, "train", batch_size=2, patches=patches, **budget)
        for patch, (y, x), image in zip(batch["scan"], batch["patch_corner"], images, strict=True):
            assert np.array_equal(patch, image[y : y + 5, x : x + 4])
    crop = {"scan": scitfds.transforms.ImageNetEval(8, 8)}
    (batch,) = scitfds.batches(opened, "train", batch_size=2, transforms=crop)
    assert batch["scan"].shape == (2, 8, 8, 3)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (b"hello", "row 2 of 'x' is neither JPEG nor PNG"),
        (None, "row 2 of 'x' is missing"),
        (encoded(RGB[0], "JPEG")[:-20], "row 2 of 'x' cannot be decoded"),
        (encoded(RGB[0])[:-20], "row 2 of 'x' cannot be decoded"),
        (flipped(encoded(RGB[0]), 60), "row 2 of 'x' cannot be decoded"),
        (encoded(RGB[0], save_all=True, append_images=[Image.fromarray(RGB[1])]), "several frames"),
        (encoded(GREY), "8-bit RGB in row 0 .* 8-bit grey in row 2 .*--allow_mixed"),
        (encoded(RGB[0], "JPEG", "CMYK"), "8-bit CMYK in row 2"),
        (encoded(GREY.astype("u2")), "16-bit grey in row 2 .*apart"),
        (encoded(RGB[0], mode="RGBA"), "RGB and alpha in row 2 .*apart"),
    ],
    ids=range(10),
)
def test_a_row_that_does_not_fit_is_named(tmp_path, odd, cause):
    source = parquet(tmp_path, x=[*map(encoded, RGB[:2]), odd])
    with pytest.raises(SourceError, match=cause):
        planned(source, images="x")


def test_grey_among_colour_when_asked_for(tmp_path):
    opened = scitfds.open(
        parquet(tmp_path, x=[*map(encoded, (RGB[0], GREY))]), images="x", allow_mixed=True
    )
    (batch,) = scitfds.batches(opened, "train", batch_size=2)
    assert np.array_equal(batch["x"], [RGB[0], np.dstack([GREY] * 3)])


def test_without_the_option_the_files_are_text(tmp_path):
    source = parquet(tmp_path, photo=[{"bytes": encoded(GREY), "path": "a"}], n=[1])
    found = planned(source)
    assert column(found, "photo/bytes") == [encoded(GREY)] and "--images" in found.notices[0]
    with pytest.raises(UsageError, match="'n' is int64"):
        planned(source, images="n")
