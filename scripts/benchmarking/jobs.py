"""Who competes at what."""

import dataclasses

from .files import FIELD_SHAPES, THREADS
from .workloads import CROPPED, LARGER, OVER_BUDGET, WORKLOADS

Source = str | tuple[str, str]
GRAINS = {"Grain": "", "Grain threads": "threads", "Grain processes": "processes"}
# The module that each optional contestant needs, and the package that has it.
H5PY_CUTTERS = ("h5py", "h5py contiguous", "h5py processes")
OPTIONAL = {
    "DALI": ("nvidia.dali", "nvidia-dali-cuda120"),
    **dict.fromkeys(GRAINS, ("grain", "grain")),
    "torch": ("torch", "torch"),
    **dict.fromkeys(H5PY_CUTTERS, ("torch", "torch")),
    **dict.fromkeys(("zarr", "zarr processes", "open Zarr"), ("zarr", "zarr")),
    "Blosc2": ("blosc2", "blosc2"),
    "xbatcher": ("xbatcher", "xbatcher"),
    "LitData": ("litdata", "litdata"),
    "Lance": ("lance", "pylance"),
}
_HDF5_PEERS = ("h5py", "LitData", "Lance")
PEERS = (*_HDF5_PEERS, *GRAINS)
BEST_PEER, BEFORE = "best peer", " before"
LOADERS = ("batches", "load", "torch")
# These may keep a split in memory. Large examples go there in the second epoch, and the third
# makes the larger batch buffers, so they are not steady before the fourth.
KEEPERS = (*LOADERS, "cast", "Standardize", "subset", "weights", "data_source", "__getitems__")
_OUR_MODULES = ("batches", "commands", "examples", "ours", "remote", "streams", "training")
ARRAY_WORKLOADS = ("cubes", "points", "digits", "table")
_WHOLE_WORKLOADS = {k: v for k, v in WORKLOADS.items() if not (v.box or v.is_streamed)}
FIELDS = ("volumes", "grids")
# How each builds its copy of those, and how it reads patches.
_PATCH_PEERS = {
    "h5py": ("peer_h5py.build_field", "peer_h5py.read_patches"),
    "Blosc2": ("peer_blosc2.build", "peer_blosc2.read"),
    "xbatcher": ("peer_xbatcher.build", "peer_xbatcher.read"),
}
MANY = {name: name.replace(" ", "_") for name in ("small files", "groups", "short rows")}
DIGITS = {name: f"digits_{name.lower()}" for name in ("npy", "npz", "Zarr", "Parquet")}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One contestant at one job.

    Attributes:
        function: `module.function` in this package.
        sources: The folders that it reads: each the name of an input, or the `(job, contestant)`
            that built it.
    """

    function: str
    sources: tuple[Source, ...]
    options: dict[str, object] = dataclasses.field(default_factory=dict)

    @property
    def is_ours(self) -> bool:
        is_download = self.function == "remote.download"
        return self.function.partition(".")[0] in _OUR_MODULES and not is_download


def _entry(function: str, *sources: Source, **options: object) -> Entry:
    return Entry(function, sources, options)


def _dataset(name: str) -> Source:
    """What scitfds reads of an input."""
    return (f"build {name}", "scitfds") if name in ARRAY_WORKLOADS else ("prepare datasets", name)


def _grains(workload: str) -> str:
    return f"{WORKLOADS[workload].input} {WORKLOADS[workload].layout}".strip()


def _commands(workload: str, source: str = "") -> dict[str, Entry]:
    """The same build from a shell, so with the start of Python and TensorFlow."""
    return {
        f"{program} build": _entry(
            "commands.build", source or workload, program=program, workload=workload
        )
        for program in ("scitfds", "tfds")
    }


BUILDS = {
    "build cubes": {
        "scitfds": _entry("ours.build", "cubes", workload="cubes"),
        "script": _entry("script.build_cubes", "cubes"),
        "stock": _entry("stock.build_cubes", "cubes"),
        **_commands("cubes"),
    },
    # The page cache is emptied of the sources first, and the clock runs until all is on the disk.
    "build cubes from a cold disk": {
        "scitfds": _entry("ours.build", "universes_apart", workload="cubes", cold=True),
        "copy": _entry("limit.copy", "universes_apart", cold=True),
    },
    "build photos": {
        "scitfds": _entry("ours.build", "photos_8", workload="photos"),
        "copy": _entry("script.build_photos", "photos_8"),
        **_commands("photos", "photos_8"),
    },
    "build cubes with zlib": {
        "scitfds": _entry("ours.build", "cubes", workload="cubes", zlib=True),
        "script": _entry("script.build_cubes", "cubes", compression="GZIP"),
    },
    "build points": {
        "scitfds": _entry("ours.build", "points", workload="points"),
        "script": _entry("script.build_points", "points"),
        "stock": _entry("stock.build_rows", "points"),
        **_commands("points"),
    },
    "build digits": {
        "scitfds": _entry("ours.convert", "digits"),
        **{f"from {name}": _entry("ours.convert", f"{stem}_1") for name, stem in DIGITS.items()},
        "stock": _entry("stock.build_rows", "digits"),
        "scitfds convert": _entry("commands.convert", "digits"),
    },
    "build digits with a carried value": {
        "scitfds": _entry("ours.convert", "digits", carry=["file"]),
        "without": _entry("ours.convert", "digits"),
    },
    "append a file": {
        "append": _entry("ours.convert", "days", append=True, before="convert_all_but_the_last"),
        "rebuild": _entry(
            "ours.convert", "days", overwrite=True, before="convert_all_but_the_last"
        ),
    },
    "build table": {
        "scitfds": _entry("ours.convert", "table", file="table.h5", per="row"),
        "from CSV": _entry("ours.convert", "table", file="table.csv"),
        # Every row costs stock TFDS the same, and all of them would take a minute.
        "stock": _entry("stock.build_rows", "table", limit=10_000),
    },
    **{
        f"build {name}": {
            "scitfds": _entry("ours.convert", source),
            "stock": _entry(f"stock.{baseline}", source, limit=limit),
            "scitfds convert": _entry("commands.convert", source),
            "scitfds verify": _entry("commands.verify", source, before="convert"),
        }
        for name, (source, baseline, limit) in {
            "small files": ("small_files_1", "build_rows", None),
            "groups": ("groups_1", "build_groups", None),
            "short rows": ("short_rows_1", "build_rows", 100_000),
            "jets": ("jets", "build_parquet", None),
            "ids": ("ids", "build_parquet", 50_000),
        }.items()
    },
}

_INPUTS = dict.fromkeys(workload.input for workload in _WHOLE_WORKLOADS.values())
# Only there for something else to read.
PREPARATIONS = {
    "prepare datasets": {
        **{k: _entry("ours.convert", k, per="row") for k in _INPUTS if k not in ARRAY_WORKLOADS},
        "photos": _entry("ours.build", "photos", workload="photos"),
        "pngs": _entry("stock.build_pngs", "pngs"),
        **{
            k: _entry("ours.convert", k, per="row", keep_order=True)
            for k in ("series", *FIELD_SHAPES)
        },
        **{k: _entry("ours.convert", k, per="row") for k in ("points_hdf5", "digits_hdf5")},
        "spectra": _entry("ours.convert", "spectra", per="row", zlib=True),
    },
    "prepare plain": {
        name: _entry("examples.save_arrays", _dataset(name), name, name=name) for name in _INPUTS
    },
    "prepare Grain": {
        _grains(name): _entry("peer_grain.build", ("prepare plain", one.input), layout=one.layout)
        for name, one in _WHOLE_WORKLOADS.items()
    },
    "prepare photos": {"script": _entry("script.build_photos", "photos")},
    "prepare arrays": {
        name: _entry("dali.build", name, workload=name) for name in ("cubes", "points")
    },
    **{
        f"prepare {peer}": {
            name: _entry(f"peer_{peer.lower()}.build", name, workload=name)
            for name in ARRAY_WORKLOADS
        }
        for peer in _HDF5_PEERS
    },
    **{
        f"prepare patches for {peer}": {k: _entry(build, k, workload=k) for k in FIELDS}
        for peer, (build, _) in _PATCH_PEERS.items()
    },
}


_FOR_TRAINING: dict[str, tuple[str, dict[str, object]]] = {
    "as stored": ("stored", {}),
    "statistics": ("statistics", {}),
    "columns": ("labels", {}),
    "cast": ("scaled", {"standardize": False}),
    "Standardize": ("scaled", {"standardize": True}),
    "subset": ("chosen", {"by": "subset"}),
    "weights": ("chosen", {"by": "weights"}),
}


def _readers(workload: str, *names: str, built_by: str = "") -> dict[str, Entry]:
    """`built_by` is the job whose script and stock contestants wrote their own files."""
    name, job = WORKLOADS[workload].input, built_by or f"build {workload}"
    dataset, arrays = _dataset(name), ("prepare plain", name)
    grains = ("prepare Grain", _grains(workload))

    def reader(function: str, *sources: Source, **options: object) -> Entry:
        return _entry(function, *sources, workload=workload, **options)

    every = {
        "batches": reader("batches.read", dataset),
        "batches uncached": reader("batches.read_uncached", dataset),
        **{k: reader(f"training.{f}", dataset, **some) for k, (f, some) in _FOR_TRAINING.items()},
        "load": reader("ours.read", dataset),
        "torch": reader("batches.read_tensors", dataset),
        "data_source": reader("examples.read", dataset, arrays),
        "tfds.load": reader("ours.read_through_tfds", dataset),
        "plain": reader("plain.read", arrays),
        "script": _entry(f"script.read_{workload}", (job, "script")),
        "stock": reader("stock.read", (job, "stock")),
        "DALI": reader("dali.read", "photos" if name == "photos" else ("prepare arrays", name)),
        "indexing": reader("plain.indexed", arrays),
        **{k: reader("peer_grain.read", grains, workers=v) for k, v in GRAINS.items()},
        **{k: reader(f"peer_{k.lower()}.read", (f"prepare {k}", name)) for k in _HDF5_PEERS},
        "limit": reader("limit.read", dataset),
        "sequential": reader("limit.sequential", dataset),
    }
    return {contestant: every[contestant] for contestant in names}


def _pickers(workload: str) -> dict[str, Entry]:
    """Examples by their numbers, with no batch made of them."""
    dataset = _dataset(workload)
    return {
        "source[i]": _entry("examples.items", dataset, workload=workload),
        "__getitems__": _entry("examples.items", dataset, workload=workload, together=True),
        "plain": _entry("plain.items", ("prepare plain", workload), workload=workload),
        "Grain": _entry("peer_grain.items", ("prepare Grain", workload), workload=workload),
    }


def _cutters(name: str, budget: str) -> dict[str, Entry]:
    """Random patches."""
    workload, larger = name + budget, name + LARGER + budget

    def peer(peer: str, processes: bool = True) -> Entry:
        copy = (f"prepare patches for {peer}", name)
        return _entry(_PATCH_PEERS[peer][1], copy, workload=workload, processes=processes)

    ours = _readers(workload, *LOADERS)
    ours["batches" + LARGER] = _readers(larger, "batches")["batches"]
    if (cropped := name + CROPPED + budget) in WORKLOADS:
        ours["batches" + CROPPED] = _readers(cropped, "batches")["batches"]
    return {
        **ours,
        "plain": _entry("patches.plain", name, workload=workload),
        "plain" + LARGER: _entry("patches.plain", WORKLOADS[larger].input, workload=larger),
        "h5py": peer("h5py", processes=False),
        "h5py contiguous": _entry("peer_h5py.read_source", name, workload=workload),
        "h5py processes": peer("h5py"),
        "Blosc2": peer("Blosc2"),
        "xbatcher": peer("xbatcher"),
    }


def _streamers(workload: str) -> dict[str, Entry]:
    """Straight from the source files. `open` and h5py have the same ones."""
    source = WORKLOADS[workload].input
    name = source.removesuffix("_hdf5")
    npy = "cubes_npy" if name == "cubes" else f"{name}_records"

    def reader(function: str, source: Source, **options: object) -> Entry:
        return _entry(function, source, workload=workload, **options)

    def opener(source: str) -> Entry:
        arrays = {"arrays": ["full"]} if name == "cubes" and source != npy else {}
        return reader("streams.read", source, per="file" if name == "cubes" else "row", **arrays)

    def peers(peer: str, function: str, source: str) -> dict[str, Entry]:
        with_workers = reader(function, source, workers=THREADS)
        return {peer: reader(function, source), f"{peer} processes": with_workers}

    every = {"open": opener(source), **peers("h5py", "peer_sources.read_hdf5", source)}
    if name == "cubes" or WORKLOADS[workload].memory_budget:
        every["open" + LARGER] = opener(f"{source}_10")
    if "gzip" in workload:
        return {**every, "inflating": reader("limit.inflate", source)}
    every |= {
        "open npy": opener(npy),
        "converted": reader("batches.read", _dataset(source)),
        "plain": reader("sources.plain", npy),
    }
    if name != "cubes":
        every["open Zarr"] = opener(f"{name}_chunks")
        every |= peers("zarr", "peer_sources.read_zarr", f"{name}_chunks")
    return every


def _fetchers(workload: str) -> dict[str, Entry]:
    """The `url` is filled in once the server runs."""
    dataset = _dataset(workload)

    def fetcher(function: str, source: Source = dataset, **options: object) -> Entry:
        return _entry(function, source, workload=workload, url="", **options)

    return {
        "into memory": fetcher("remote.first_epoch"),
        "into a cache": fetcher("remote.first_epoch", cached=True),
        "download": fetcher("remote.download"),
        "download in parts": fetcher("remote.download", in_parts=True),
        "LitData": fetcher("peer_litdata.fetch", ("prepare LitData", workload)),
    }


FETCHED = ("points", "digits")
_GZIP_RECORDS = ("build cubes with zlib", "script")
OURS = ("batches", "load")
# These are checked to give the same batches.
ALIKE = (*OURS, "plain", "torch", "data_source", *GRAINS)
_ON_LARGE = (
    *ALIKE,
    "batches uncached",
    "tfds.load",
    "script",
    "stock",
    "DALI",
    *_HDF5_PEERS,
    "limit",
)
_ON_SMALL = (*ALIKE, "indexing", "batches uncached", "tfds.load", "stock", *_HDF5_PEERS, "limit")
_SUMMED = (*ARRAY_WORKLOADS, "crops", "clouds", "jets")
_PICKED = ("points", "digits", "table", "jets")
GZIP_STREAM, _OPENED = "stream gzip" + OVER_BUDGET, "stream 100 files"
STREAMS = [name for name, one in WORKLOADS.items() if one.is_streamed and name != _OPENED]
RAW_STREAMS = [job for job in STREAMS if job != GZIP_STREAM]
READS = {
    **{f"read {name}": _readers(name, *ALIKE) for name in _WHOLE_WORKLOADS},
    "read cubes": _readers("cubes", *_ON_LARGE),
    "read points": _readers("points", *_ON_LARGE),
    "read digits": _readers("digits", *_ON_SMALL),
    "read table": _readers("table", *_ON_SMALL),
    "read photos": _readers("photos", *ALIKE, "script", "DALI", "limit", built_by="prepare photos"),
    "read windows": _readers("windows", *(name for name in ALIKE if name != "data_source")),
    "read cubes compressed": {
        **{
            name: dataclasses.replace(entry, sources=(("build cubes with zlib", "scitfds"),))
            for name, entry in _readers("cubes", *OURS).items()
        },
        "load_records": _entry("ours.read_mlperf", _GZIP_RECORDS),
        "script": _entry("script.read_cubes", _GZIP_RECORDS, compression="GZIP"),
    },
    **{
        f"read {k} cold": _readers(k, "batches uncached", "sequential") for k in ARRAY_WORKLOADS[:3]
    },
    **{f"fetch {k}{link}": _fetchers(k) for k in FETCHED for link in ("", " at 1 Gbit/s")},
    **{
        f"read {name} from a cache": {
            "cached": _entry(
                "remote.later_epochs", (f"build {name}", "scitfds"), workload=name, url=""
            ),
            **_readers(name, "batches uncached"),
        }
        for name in FETCHED
    },
    **{f"pick {name}": _pickers(name) for name in _PICKED},
    **{f"cut {k}{budget}": _cutters(k, budget) for k in FIELDS for budget in ("", OVER_BUDGET)},
    **{job: _streamers(job) for job in STREAMS},
    "labels of cubes": _readers("cubes", "columns", "as stored"),
    **{f"sum up {name}": _readers(name, "statistics", "as stored") for name in _SUMMED},
    **{
        f"standardize {name}": _readers(name, "Standardize", "cast") for name in ARRAY_WORKLOADS[:3]
    },
    **{f"choose {k}": _readers(k, "subset", "batches", "weights") for k in ARRAY_WORKLOADS[1:]},
    "first batch of points": _readers("points", "batches", "h5py"),
    "first batch of digits": _readers("digits", "batches", "h5py"),
    "first batch of 100 files": {
        "open": _entry("streams.read", "hundred_days", workload=_OPENED, per="row"),
        "inspect": _entry("streams.inspect", "hundred_days", workload=_OPENED),
    },
}


def workload_of(job: str) -> str:
    return str(next(iter(READS[job].values())).options["workload"])


def _sizes(function: str, small: str, large: str, **options: object) -> dict[str, Entry]:
    return {"1x": Entry(function, (small,), options), "10x": Entry(function, (large,), options)}


SCALING = {
    "scale universes": _sizes("ours.build", "universes_1", "universes_10", workload="cubes"),
    "scale rows shuffled": _sizes("ours.convert", "rows_1", "rows_10"),
    "scale rows in order": _sizes("ours.convert", "rows_1", "rows_10", keep_order=True),
    "scale one trajectory": _sizes("ours.convert", "rows_1", "rows_10", per="file", steps=True),
    "scale file copy": _sizes("limit.copy", "rows_1", "rows_10"),
    "scale CSV": _sizes("ours.convert", "table", "table_10", file="table.csv"),
    **{
        f"scale {k}": _sizes("ours.convert", f"{v}_1", f"{v}_10")
        for k, v in (DIGITS | MANY).items()
    },
    "scale plan": {"10,000 universes": _entry("ours.plan", "headers")},
}
