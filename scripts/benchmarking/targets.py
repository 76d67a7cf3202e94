"""The ratios that the report gives, and what each should reach."""

from .jobs import (
    ARRAY_WORKLOADS,
    BEST_PEER,
    DIGITS,
    FETCHED,
    FIELDS,
    GZIP_STREAM,
    H5PY_CUTTERS,
    MANY,
    OURS,
    RAW_STREAMS,
    READS,
    SCALING,
    STREAMS,
)
from .workloads import CROPPED, LARGER, OVER_BUDGET, WORKLOADS

_SCALED_BUILDS = [job for job in SCALING if job not in ("scale file copy", "scale plan")]
_SMALL_READS = ("read digits", "read table")
_ARRAY_READS = [f"read {workload}" for workload in ARRAY_WORKLOADS]
_CUTS = [job for job in READS if job.startswith("cut")]
_OVER_PLAIN = {
    "digits": 0.5,
    "table": 0.5,
    "jets": 3,
    "ids": 1,
    "crops": 3,
    "windows": 2,
    "clouds": 3,
}
# Of 1 MiB or more.
_LARGE_BATCHES = (
    *("cubes", "points", "photos", "crops", "windows", "PNGs", "zlib", "ids by 4096"),
    *(name for name in WORKLOADS if name.startswith("jets")),
)

# Job, contestant, baseline, measure, and the least and most that their ratio may be.
TARGETS: list[tuple[str, str, str, str, float | None, float | None]] = [
    ("build cubes", "scitfds", "script", "rate", 4, None),
    ("build cubes from a cold disk", "scitfds", "copy", "seconds", None, 1.43),
    ("build cubes from a cold disk", "scitfds", "copy", "written", None, 1.01),
    ("build cubes from a cold disk", "scitfds", "copy", "read", None, None),
    ("build photos", "scitfds", "copy", "rate", 0.25, None),
    ("build cubes with zlib", "scitfds", "script", "rate", 8, None),
    ("build cubes with zlib", "scitfds", "script", "bytes", None, 1.2),
    ("build points", "scitfds", "stock", "rate", 4, None),
    ("build points", "scitfds", "script", "rate", 100, None),
    ("build digits", "scitfds", "stock", "rate", 8, None),
    *(("build digits", f"from {name}", "scitfds", "rate", 1, None) for name in DIGITS),
    ("build digits with a carried value", "scitfds", "without", "seconds", None, 1.1),
    *((f"build {k}", "scitfds", "stock", "rate", 2, None) for k in ("table", *MANY, "jets", "ids")),
    *(("read cubes", ours, "DALI", "rate", 3.5, None) for ours in OURS),
    *(("read cubes", ours, "limit", "rate", 0.8, None) for ours in OURS),
    ("read cubes", "load", "script", "rate", 8, None),
    *(("read points", ours, "DALI", "rate", 1.5, None) for ours in OURS),
    *(("read points", ours, "limit", "rate", 0.6, None) for ours in OURS),
    ("read points", "load", "stock", "rate", 3, None),
    *((f"read {k}", "batches", "plain", "rate", least, None) for k, least in _OVER_PLAIN.items()),
    *((f"read {k}", "load", "batches", "rate", 0.7, None) for k in _LARGE_BATCHES),
    ("read points", "batches", "h5py", "rate", 2, None),
    ("read points", "batches uncached", "h5py", "rate", None, None),
    ("read digits", "batches", "indexing", "rate", 2, None),
    *((job, "batches uncached", "load", "rate", None, None) for job in _SMALL_READS),
    *((job, "batches uncached", "stock", "rate", None, None) for job in _SMALL_READS),
    *((job, "batches uncached", "limit", "rate", None, None) for job in _SMALL_READS),
    ("read digits", "load", "stock", "rate", 20, None),
    ("read table", "load", "stock", "rate", None, None),
    ("read photos", "batches", "load", "rate", 1, None),
    ("read photos", "load", "script", "rate", 1.3, None),
    ("read photos", "load", "DALI", "rate", 1.6, None),
    ("read photos", "load", "limit", "rate", None, None),
    *((job, ours, BEST_PEER, "rate", 3, None) for job in _ARRAY_READS for ours in OURS),
    *((job, "batches", "h5py", "seconds", None, 1) for job in READS if job.startswith("first")),
    *((job, "tfds.load", "stock", "rate", 0.98, None) for job in _ARRAY_READS),
    *(("read cubes compressed", ours, "script", "rate", None, None) for ours in OURS),
    ("read cubes compressed", "load_records", "script", "rate", 1.5, None),
    *(
        (job, ours, other, "rate", 2, None)
        for job in _CUTS
        for ours in ("batches", "batches" + CROPPED)
        for other in (H5PY_CUTTERS if job.endswith(OVER_BUDGET) else ("plain",))
    ),
    *((job, "batches", peer, "rate", 1, None) for job in _CUTS for peer in ("Blosc2", "xbatcher")),
    *((job, k + LARGER, k, "rate", None, None) for job in _CUTS for k in ("batches", "plain")),
    *(
        (f"cut {name}{OVER_BUDGET}", "batches" + LARGER, "batches", "growth", None, 1.25)
        for name in FIELDS
    ),
    *(
        (job, ours, other, "rate", least, None)
        for job in RAW_STREAMS
        for ours in ("open", "open npy")
        for other, least in (("converted", 0.8), ("h5py", 2), ("h5py processes", 2))
    ),
    *(
        (job, "open Zarr", k, "rate", 2, None)
        for job in STREAMS
        for k in ("zarr", "zarr processes")
    ),
    (GZIP_STREAM, "open", "inflating", "rate", 0.8, None),
    (GZIP_STREAM, "open", "h5py", "rate", 100, None),
    (GZIP_STREAM, "open", "h5py processes", "rate", None, None),
    *((job, "open" + LARGER, "open", "growth", None, 1.25) for job in STREAMS),
    ("first batch of 100 files", "open", "inspect", "seconds", None, 2),
    ("labels of cubes", "columns", "as stored", "rate", 20, None),
    *((job, "statistics", "as stored", "rate", 0.7, None) for job in READS if "sum up" in job),
    *((job, "Standardize", "cast", "rate", 0.87, None) for job in READS if "standardize" in job),
    *((job, "subset", "batches", "rate", 0.9, None) for job in READS if "choose" in job),
    *((job, "weights", "batches", "rate", 0.9, None) for job in READS if "choose" in job),
    ("append a file", "append", "rebuild", "seconds", None, 0.1),
    *(
        (f"read {k} cold", "batches uncached", "sequential", "rate", 0.9, None)
        for k in ARRAY_WORKLOADS[:2]
    ),
    ("read digits cold", "batches uncached", "sequential", "rate", None, None),
    *(
        (job, ours, other, "rate", 0.7 if other == "download" else None, None)
        for job in READS
        if job.startswith("fetch")
        for ours in ("into memory", "into a cache")
        for other in ("download", "download in parts", "LitData")
    ),
    *((f"read {k} from a cache", "cached", "batches uncached", "rate", 0.8, None) for k in FETCHED),
    *((job, "10x", "1x", "memory", None, 1.25) for job in _SCALED_BUILDS),
    *((job, "10x", "1x", "seconds", None, 11) for job in _SCALED_BUILDS),
    ("scale file copy", "10x", "1x", "seconds", None, None),
]
