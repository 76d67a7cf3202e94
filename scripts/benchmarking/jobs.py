"""Who competes at what, and the targets."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class Entry:
    """One contestant at one job.

    Attributes:
        function: `module.function` in this package.
        source: For a build, the name of its input. For a read, the `(job, contestant)` that built
            its files, or the name of an input that it reads as it is.
    """

    function: str
    source: Any
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


def _entry(function: str, source: Any, **options: Any) -> Entry:
    return Entry(function, source, options)


BUILDS = {
    "build cubes": {
        "scitfds": _entry("ours.build", "cubes", workload="cubes"),
        "script": _entry("script.build_cubes", "cubes"),
        "stock": _entry("stock.build_cubes", "cubes"),
    },
    "build cubes with zlib": {
        "scitfds": _entry("ours.build", "cubes", workload="cubes", zlib=True),
        "script": _entry("script.build_cubes", "cubes", compression="GZIP"),
    },
    "build points": {
        "scitfds": _entry("ours.build", "points", workload="points"),
        "script": _entry("script.build_points", "points"),
        "stock": _entry("stock.build_rows", "points"),
    },
    "build digits": {
        "scitfds": _entry("ours.convert", "digits"),
        "stock": _entry("stock.build_rows", "digits"),
    },
    "build table": {
        "scitfds": _entry("ours.convert", "table", file="table.h5", per="row"),
        "from CSV": _entry("ours.convert", "table", file="table.csv"),
        # Every row costs stock TFDS the same, and all of them would take a minute.
        "stock": _entry("stock.build_rows", "table", limit=10_000),
    },
}

# Only there for something else to read.
PREPARATIONS = {
    "prepare photos": {
        "scitfds": _entry("ours.build", "photos", workload="photos"),
        "script": _entry("script.build_photos", "photos"),
    },
    "prepare arrays": {
        name: _entry("dali.build", name, workload=name) for name in ("cubes", "points")
    },
}


def _readers(workload: str, *names: str, built_by: str = "") -> dict[str, Entry]:
    job = built_by or f"build {workload}"
    dali_source = "photos" if workload == "photos" else ("prepare arrays", workload)
    every = {
        "scitfds": _entry("ours.read", (job, "scitfds"), workload=workload),
        "tfds.load": _entry("ours.read_through_tfds", (job, "scitfds"), workload=workload),
        "script": _entry(f"script.read_{workload}", (job, "script")),
        "stock": _entry("stock.read", (job, "stock"), workload=workload),
        "DALI": _entry("dali.read", dali_source, workload=workload),
        "limit": _entry("limit.read", (job, "scitfds"), workload=workload),
    }
    return {name: every[name] for name in ("scitfds", *names)}


_GZIP_RECORDS = ("build cubes with zlib", "script")
READS = {
    "read cubes": _readers("cubes", "tfds.load", "script", "stock", "DALI", "limit"),
    "read points": _readers("points", "tfds.load", "script", "stock", "DALI", "limit"),
    "read digits": _readers("digits", "tfds.load", "stock", "limit"),
    "read table": _readers("table", "tfds.load", "stock", "limit"),
    "read photos": _readers("photos", "script", "DALI", "limit", built_by="prepare photos"),
    "read cubes compressed": {
        **_readers("cubes", built_by="build cubes with zlib"),
        "load_records": _entry("ours.read_mlperf", _GZIP_RECORDS),
        "script": _entry("script.read_cubes", _GZIP_RECORDS, compression="GZIP"),
    },
    "read cubes cold": _readers("cubes", "script"),
}


def _sizes(function: str, small: str, large: str, **options: Any) -> dict[str, Entry]:
    return {"1x": Entry(function, small, options), "10x": Entry(function, large, options)}


SCALING = {
    "scale universes": _sizes("ours.build", "universes_1", "universes_10", workload="cubes"),
    "scale rows shuffled": _sizes("ours.convert", "rows_1", "rows_10"),
    "scale rows in order": _sizes("ours.convert", "rows_1", "rows_10", keep_order=True),
    "scale file copy": _sizes("limit.copy", "rows_1", "rows_10"),
    "scale CSV": _sizes("ours.convert", "table", "table_10", file="table.csv"),
    "scale plan": {"10,000 universes": _entry("ours.plan", "headers")},
}
_SCALED_BUILDS = [job for job in SCALING if job not in ("scale file copy", "scale plan")]

# Job, contestant, baseline, measure, and the least and most that their ratio may be.
TARGETS: list[tuple[str, str, str, str, float | None, float | None]] = [
    ("build cubes", "scitfds", "script", "rate", 2, None),
    ("build cubes with zlib", "scitfds", "script", "rate", 8, None),
    ("build cubes with zlib", "scitfds", "script", "bytes", None, 1.2),
    ("build points", "scitfds", "stock", "rate", 2.5, None),
    ("build points", "scitfds", "script", "rate", 100, None),
    ("build digits", "scitfds", "stock", "rate", 5, None),
    ("build table", "scitfds", "stock", "rate", None, None),
    ("read cubes", "scitfds", "script", "rate", 8, None),
    ("read cubes", "scitfds", "DALI", "rate", 1.3, None),
    ("read cubes", "tfds.load", "stock", "rate", 1, None),
    ("read points", "scitfds", "stock", "rate", 3, None),
    ("read points", "scitfds", "DALI", "rate", 1.3, None),
    ("read points", "tfds.load", "stock", "rate", 1, None),
    ("read digits", "scitfds", "stock", "rate", 20, None),
    ("read digits", "tfds.load", "stock", "rate", 2, None),
    ("read table", "scitfds", "stock", "rate", None, None),
    ("read table", "tfds.load", "stock", "rate", None, None),
    ("read photos", "scitfds", "script", "rate", 1.3, None),
    ("read photos", "scitfds", "DALI", "rate", 1.6, None),
    ("read cubes compressed", "scitfds", "script", "rate", None, None),
    ("read cubes compressed", "load_records", "script", "rate", 1.5, None),
    ("read cubes cold", "scitfds", "script", "rate", None, None),
    *((job, "scitfds", "limit", "rate", None, None) for job in READS if "limit" in READS[job]),
    *((job, "10x", "1x", "memory", None, 1.25) for job in _SCALED_BUILDS),
    *((job, "10x", "1x", "seconds", None, 12) for job in _SCALED_BUILDS),
    ("scale file copy", "10x", "1x", "seconds", None, None),
]
