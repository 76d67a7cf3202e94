"""Synthetic inputs, about as compressible as the real ones."""

import functools
import io
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageFilter

from .arrays import blocks, joined
from .files import FIELD_SHAPES, FIELDS, PICTURE_SHAPE, array_files, hdf5_files, whole
from .workloads import TABLE_COLUMNS

TABLE_ROWS = 100_000
_ROW_VALUES = 1024
_ROW_GROUP = 10_000


def _synthetic(path: Path) -> h5py.File:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = h5py.File(path, "w")
    file.attrs["synthetic"] = True
    return file


def _universe(path: Path, side: int = 512) -> h5py.File:
    file = _synthetic(path)
    file.create_dataset("full", (side, side, side, 4), "int16")
    file["unitPar"], file["physPar"] = np.zeros(4), np.array([0.3, 0.8, 0.96, 70.0])
    file["namePar"] = np.array([b"Omega_m", b"sigma_8", b"N_spec", b"H_0"])
    file["redshifts"] = np.array([0.0, 0.5, 1.5, 3.0])
    return file


def cubes(out: Path) -> None:
    """Poisson counts of mean 1 on a lognormal field, smooth over 4 voxels."""
    rng, spread = np.random.default_rng(0), np.array([1.5, 1.3, 1.0, 0.7], "f4")
    for number in range(2):
        with _universe(out / f"universe_{number}.hdf5") as file:
            for start in range(0, 512, 4):
                field = rng.standard_normal((1, 128, 128, 1), "f4")
                mean = np.exp(spread * field - spread**2 / 2).repeat(4, 1).repeat(4, 2)
                file["full"][start : start + 4] = rng.poisson(mean, (4, 512, 512, 4))


def points(out: Path) -> None:
    """Scanned positions are whole millimetres, and colours whole 255ths."""
    rng, names = np.random.default_rng(0), [f"ply_data_all_{n}.h5" for n in range(4)]
    for name in names:
        position = rng.integers(0, [1000, 1000, 3000], (1000, 4096, 3)) / 1000
        colour = (rng.integers(40, 200, (1000, 1, 3)) + rng.integers(0, 50, position.shape)) / 255
        place = (position + rng.integers(0, 5, (1000, 1, 3))) / 8.3
        with _synthetic(out / name) as file:
            data = np.concatenate([position - [0.5, 0.5, 0], colour, place], -1).astype("f4")
            file.create_dataset("data", data=data, compression="gzip", compression_opts=4)
            label = (position[..., 2] * 4).astype("u1")
            file.create_dataset("label", data=label, compression="gzip", compression_opts=1)
    (out / "all_files.txt").write_text("\n".join(names) + "\n")
    (out / "room_filelist.txt").write_text(
        "".join(f"Area_1_office_{n // 80}\n" for n in range(4000))
    )


def digits(out: Path) -> None:
    """Soft-edged strokes on black."""
    rng, strokes = np.random.default_rng(0), []
    for _ in range(5000):
        image = Image.new("L", (84, 84))
        ImageDraw.Draw(image).line(rng.integers(14, 70, 10).tolist(), 255, 7, "curve")
        strokes.append(np.asarray(image.resize((28, 28), Image.Resampling.BILINEAR)))
    features = np.stack(strokes)[rng.integers(0, len(strokes), 100_000), None]
    with _synthetic(out / "digits.hdf5") as file:
        file.create_dataset("features", data=features, compression="gzip")
        targets = rng.integers(0, 10, (len(features), 1), "u1")
        file.create_dataset("targets", data=targets, compression="gzip")


def _mark(out: Path) -> None:
    (out / "SYNTHETIC.txt").write_text("Generated for the benchmark.\n")


def _digit_arrays(out: Path, copies: int) -> dict[str, np.ndarray]:
    _mark(out)
    with h5py.File(ensure(out.parent, "digits") / "digits.hdf5") as file:
        return {name: np.concatenate([file[name][:]] * copies) for name in file}


def _npy(out: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """One array of records, so that it holds the labels too."""
    fields = [(name, values.dtype, values.shape[1:]) for name, values in arrays.items()]
    np.save(out / "rows.npy", np.rec.fromarrays([*arrays.values()], dtype=np.dtype(fields)))


def _zarr(out: Path, arrays: Mapping[str, np.ndarray], rows_a_chunk: int) -> None:
    import zarr

    group = zarr.open_group(out / "rows.zarr", mode="w")
    for name, values in arrays.items():
        group.create_array(name, data=values, chunks=(rows_a_chunk, *values.shape[1:]))


def digits_npy(out: Path, copies: int) -> None:
    _npy(out, _digit_arrays(out, copies))


def digits_npz(out: Path, copies: int) -> None:
    arrays = _digit_arrays(out, copies)
    np.savez_compressed(out / "digits.npz", features=arrays["features"], targets=arrays["targets"])


def digits_zarr(out: Path, copies: int) -> None:
    _zarr(out, _digit_arrays(out, copies), _ROW_GROUP)


def digits_parquet(out: Path, copies: int) -> None:
    arrays = _digit_arrays(out, copies).items()
    columns = {name: pa.FixedShapeTensorArray.from_numpy_ndarray(some) for name, some in arrays}
    pq.write_table(pa.table(columns), out / "digits.parquet", row_group_size=_ROW_GROUP)


def photos(out: Path) -> None:
    """Noise at several scales, which comes to about 85 KB at quality 95."""
    rng = np.random.default_rng(0)
    for number in range(1024):
        pixels = np.full((375, 500, 3), 128.0)
        for scale, strength in ((60, 70), (12, 40), (3, 22)):
            coarse = Image.fromarray(rng.integers(0, 256, (375 // scale, 500 // scale, 3), "u1"))
            pixels += (np.asarray(coarse.resize((500, 375))) / 128 - 1) * strength
        pixels += rng.normal(0, 9, (375, 500, 1))
        image = Image.fromarray(pixels.clip(0, 255).astype("u1")).filter(ImageFilter.SMOOTH)
        image.save(encoded := io.BytesIO(), "JPEG", quality=95)
        path = out / f"class_{number % 8}" / f"synthetic_{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded.getvalue())


def table(out: Path, copies: int = 1) -> None:
    values = np.random.default_rng(0).normal(100, 10, (TABLE_ROWS, len(TABLE_COLUMNS))).round(5)
    with _synthetic(out / "table.h5") as file:
        for name, column in zip(TABLE_COLUMNS, values.T, strict=True):
            file[name] = column
    np.savetxt(rows := io.StringIO(), values, "%.5f", ",")
    with open(out / "table.csv", "w") as text:
        text.writelines([",".join(TABLE_COLUMNS) + "\n", *[rows.getvalue()] * copies])


def _hdf5(out: Path, columns: Mapping[str, np.ndarray]) -> None:
    with _synthetic(out / "rows.h5") as file:
        file.update(columns)


def _parquet(out: Path, columns: Mapping[str, np.ndarray | pa.Array]) -> None:
    _mark(out)
    pq.write_table(pa.table(columns), out / "rows.parquet", row_group_size=_ROW_GROUP)


def _lists(lengths: np.ndarray, values: np.ndarray) -> pa.Array:
    items = pa.array(values.reshape(-1))
    if values.ndim > 1:
        items = pa.FixedSizeListArray.from_arrays(items, values.shape[1])
    return pa.ListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]), items)


def jets(out: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = rng.integers(5, 101, 40_000)
    particles = _lists(lengths, rng.standard_normal((lengths.sum(), 16), "f4"))
    _parquet(out, {"particles": particles, "label": rng.integers(0, 5, len(lengths))})


def ids(out: Path) -> None:
    values = np.random.default_rng(0).standard_normal((200_000, 64), "f4")
    names = pa.array([f"sample-{number * 7919}" for number in range(len(values))])
    _parquet(out, {"values": pa.FixedSizeListArray.from_arrays(values.ravel(), 64), "id": names})


def _pictures(count: int) -> np.ndarray:
    """Smooth colours with a little noise."""
    rng = np.random.default_rng(0)
    coarse = map(Image.fromarray, rng.integers(0, 248, (count, 8, 8, 3), "u1"))
    smooth = np.array([one.resize(PICTURE_SHAPE[:2], Image.Resampling.BILINEAR) for one in coarse])
    return smooth + rng.integers(0, 8, smooth.shape, "u1")


def pictures(out: Path) -> None:
    _hdf5(out, {"image": _pictures(5000), "label": np.arange(5000) % 10})


def pngs(out: Path) -> None:
    _mark(out)
    for number, pixels in enumerate(_pictures(2000)):
        Image.fromarray(pixels).save(out / f"{number}.png")


def series(out: Path) -> None:
    walks = np.random.default_rng(0).standard_normal((20, 200_000), "f4").cumsum(1)
    _hdf5(out, {f"sensor_{number}": walk for number, walk in enumerate(walks)})


def clouds(out: Path) -> None:
    values = np.random.default_rng(0).uniform(-1, 1, (5000, 2048, 3)).astype("f4")
    _hdf5(out, {"points": values, "label": np.arange(len(values)) % 40})


def events(out: Path) -> None:
    """Three kinds of object, each with its own count and eight columns."""
    rng, columns = np.random.default_rng(0), {}
    for kind, mean in (("muon", 2), ("jet", 8), ("track", 40)):
        lengths = 1 + rng.poisson(mean, 50_000)
        for number in range(8):
            columns[f"{kind}_{number}"] = _lists(lengths, rng.random(lengths.sum(), "f4"))
    _parquet(out, columns)


def sparse(out: Path) -> None:
    """Counts of some hundred genes out of 30,000."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(50, 600, 40_000)
    indices = _lists(lengths, rng.integers(0, 30_000, lengths.sum(), "i4"))
    counts = _lists(lengths, rng.geometric(0.4, lengths.sum()).astype("f4"))
    _parquet(out, {"indices": indices, "counts": counts})


def tracks(out: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.lognormal(4.5, 0.8, 25_000)).astype(int)
    hits = _lists(lengths, rng.standard_normal((lengths.sum(), 8), "f4"))
    _parquet(out, {"hits": hits, "label": rng.integers(0, 5, len(lengths))})


def spectra(out: Path) -> None:
    counts = np.random.default_rng(0).poisson(3, (4000, 8192)).astype("i2")
    _hdf5(out, {"counts": counts, "label": np.arange(len(counts)) % 10})


def fields(out: Path, shape: tuple[int, ...]) -> None:
    """Numbered examples of waves and noise, in whole numbers as a scanner gives them."""
    rng, (height, width) = np.random.default_rng(0), np.ogrid[: shape[-2], : shape[-1]]
    waves = (300 * np.sin(height / 30) * np.cos(width / 40)).astype("f4")
    with _synthetic(out / FIELDS) as file:
        file["number"], field = np.arange(shape[0]), file.create_dataset("field", shape, "f4")
        for plane in np.ndindex(shape[:-2]):
            noise = 20 * rng.standard_normal(waves.shape, "f4")
            field[plane] = np.rint(1000 + waves * np.cos(sum(plane) / 50) + noise)


def rows(gibibytes: int) -> Callable[[Path], None]:
    """One file of 4 KiB rows: small, so that any cost for each row shows."""

    def write(out: Path) -> None:
        block = np.random.default_rng(0).random((1 << 14, _ROW_VALUES), "f4")
        count = (gibibytes << 30) // block.nbytes
        with _synthetic(out / "rows.h5") as file:
            values = file.create_dataset("values", (count * len(block), _ROW_VALUES), "f4")
            for number in range(count):
                values[number * len(block) : (number + 1) * len(block)] = block

    return write


def days(out: Path) -> None:
    """101 files of 4 MB."""
    for number in range(101):
        with _synthetic(out / f"day_{number:03}.h5") as file:
            file["values"] = np.random.default_rng(number).random((1000, _ROW_VALUES), "f4")
            file["label"], file.attrs["day"] = np.arange(1000) % 10, number


def small_files(out: Path, copies: int) -> None:
    """500 files a copy, each of 20 short rows."""
    rng = np.random.default_rng(0)
    for number in range(500 * copies):
        with _synthetic(out / f"run_{number:04}.h5") as file:
            file["values"], file["label"] = rng.random((20, 48), "f4"), rng.integers(0, 9, 20)


def groups(out: Path, copies: int) -> None:
    """10,000 groups a copy, each one example."""
    rng = np.random.default_rng(0)
    with _synthetic(out / "groups.h5") as file:
        for number in range(10_000 * copies):
            group = file.create_group(f"event_{number}")
            group["hits"], group["energy"] = rng.random((30, 4), "f4"), rng.random()


def short_rows(out: Path, copies: int) -> None:
    """Two million rows a copy."""
    rng, count = np.random.default_rng(0), 2_000_000 * copies
    _hdf5(out, {"values": rng.random((count, 4), "f4"), "label": rng.integers(0, 9, count, "u1")})


def linked_universes(count: int) -> Callable[[Path], None]:
    """Hard links to one generated universe."""

    def write(out: Path) -> None:
        for number in range(count):
            os.link(ensure(out.parent, "cubes") / "universe_0.hdf5", out / f"u{number}.hdf5")

    return write


def universes_apart(out: Path) -> None:
    """Copies, since links would share their pages in the cache."""
    universes = sorted(ensure(out.parent, "cubes").glob("*.hdf5"))
    for number, path in enumerate(universes * 2):
        shutil.copyfile(path, out / f"u{number}.hdf5")


def photos_8(out: Path) -> None:
    """Eight links to each photo, so that starting a build is not most of it."""
    photos = ensure(out.parent, "photos")
    for path in photos.rglob("*.jpg"):
        (folder := out / path.parent.relative_to(photos)).mkdir(parents=True, exist_ok=True)
        for copy in range(8):
            os.link(path, folder / f"{copy}_{path.name}")


def rewritten(out: Path, name: str, write: Callable[[Path, dict[str, np.ndarray]], None]) -> None:
    _mark(out)
    write(out, joined(blocks(ensure(out.parent, name), name)))


def cubes_npy(out: Path) -> None:
    _mark(out)
    for path in hdf5_files(ensure(out.parent, "cubes")):
        np.save(out / f"{path.stem}.npy", *whole(path, "full"))


def tenfold(out: Path, name: str) -> None:
    """Ten hard links to each file of another input."""
    for path in array_files(ensure(out.parent, name)):
        for number in range(10):
            os.link(path, out / f"{number}_{path.name}")


def hundred_days(out: Path) -> None:
    for path in hdf5_files(ensure(out.parent, "days"))[:100]:
        os.link(path, out / path.name)


def headers(out: Path) -> None:
    """10,000 universes whose cubes were never written."""
    _universe(out / "u0.hdf5").close()
    for number in range(1, 10_000):
        shutil.copyfile(out / "u0.hdf5", out / f"u{number}.hdf5")


_DIGIT_WRITERS = digits_npy, digits_npz, digits_zarr, digits_parquet
_WRITERS: dict[str, Callable[[Path], None]] = {
    "cubes": cubes,
    "points": points,
    "digits": digits,
    **{
        f"{write.__name__}_{copies}": functools.partial(write, copies=copies)
        for write in (*_DIGIT_WRITERS, small_files, groups, short_rows)
        for copies in (1, 10)
    },
    "photos": photos,
    **{
        write.__name__: write
        for write in (jets, ids, pictures, pngs, series, clouds, events, sparse, tracks, spectra)
    },
    **{name: functools.partial(fields, shape=shape) for name, shape in FIELD_SHAPES.items()},
    "table": table,
    "table_10": lambda out: table(out, 10),
    "rows_1": rows(1),
    "rows_10": rows(10),
    "universes_1": linked_universes(1),
    "universes_10": linked_universes(10),
    "universes_apart": universes_apart,
    "photos_8": photos_8,
    "headers": headers,
    "days": days,
    "hundred_days": hundred_days,
    "cubes_npy": cubes_npy,
    **{
        f"{name}_{layout}": functools.partial(rewritten, name=name, write=write)
        # Small chunks of Zarr, which suit a reader of single examples.
        for name, rows_a_chunk in (("points", 1), ("digits", 64))
        for layout, write in (
            ("hdf5", _hdf5),
            ("records", _npy),
            ("chunks", functools.partial(_zarr, rows_a_chunk=rows_a_chunk)),
        )
    },
    **{
        f"{name}_10": functools.partial(tenfold, name=name)
        for name in ("points", "points_hdf5", "digits_hdf5", "cubes")
    },
}


def ensure(folder: Path, name: str) -> Path:
    """The folder of an input, generated if it is not there yet."""
    out = folder / name
    if not out.exists():
        print(f"Generating synthetic {name}", flush=True)
        partial = folder / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        _WRITERS[name](partial)
        partial.rename(out)
    return out
