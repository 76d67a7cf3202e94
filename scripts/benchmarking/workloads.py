"""What is read, and as what."""

import dataclasses
from collections.abc import Callable
from types import ModuleType

import numpy as np

from . import files, forms

TABLE_COLUMNS = [f"device_{column}" for column in range(40)]
PAST_ROWS = 150
PATCH, PATCHES_AN_EPOCH = 64, 2048
OVER_BUDGET, LARGER, CROPPED = " over budget", " 10x", " by RandomCrop"


@dataclasses.dataclass(frozen=True)
class Workload:
    """One way to read an input.

    Attributes:
        options: Those of the loader. It is handed `scitfds`, which baselines must not import.
        form: The same in NumPy.
        layout: How the plain contestant and Grain hold the input, if not as it is stored.
        is_random: The values depend on random draws, so contestants agree only in distribution.
        box: What a random patch spans of the input: its rows, and then each axis of one.
        is_streamed: It is read straight from the input's files.
    """

    input: str
    batch_size: int
    form: forms.Form = forms.stored
    options: Callable[[ModuleType], dict[str, object]] = lambda _: {}
    layout: str = ""
    bucket: str = ""
    memory_budget: int | None = None
    is_random: bool = False
    box: tuple[int, ...] = ()
    is_streamed: bool = False

    @property
    def cut_axes(self) -> list[int]:
        return [axis for axis, length in enumerate(self.box) if length == PATCH]


def _crops(scitfds: ModuleType) -> dict[str, object]:
    t = scitfds.transforms
    chain = [t.RandomCrop((forms.CROP,) * 2), t.RandomFlip(1), t.Standardize(forms.MEAN, forms.STD)]
    return {"transforms": {"image": chain}}


def _clouds(scitfds: ModuleType) -> dict[str, object]:
    t = scitfds.transforms
    chain = [t.SubsamplePoints(forms.KEPT_POINTS), t.RotatePoints("z"), t.JitterPoints()]
    return {"transforms": {"points": chain}}


def _photos(scitfds: ModuleType) -> dict[str, object]:
    return {"transforms": {"image": scitfds.transforms.ImageNetTrain(forms.PHOTO, forms.PHOTO)}}


def _padded(_: ModuleType) -> dict[str, object]:
    return {"padded": True}


def _per_example(name: str) -> int:
    return PATCHES_AN_EPOCH // files.FIELD_SHAPES[name][0]


def _volumes(name: str) -> Workload:
    def options(scitfds: ModuleType) -> dict[str, object]:
        return {"patches": scitfds.Patches((PATCH,) * 3, per_example=_per_example(name))}

    return Workload(name, 8, options=options, box=(1, PATCH, PATCH, PATCH))


def _cropped_volumes(scitfds: ModuleType) -> dict[str, object]:
    """Each volume is named many times, or an epoch would be shorter than a batch."""
    subset = np.arange(PATCHES_AN_EPOCH) // _per_example("volumes")
    return {"transforms": {"field": scitfds.transforms.RandomCrop((PATCH,) * 3)}, "subset": subset}


def _grids(name: str) -> Workload:
    def options(scitfds: ModuleType) -> dict[str, object]:
        patches = scitfds.Patches((PATCH,) * 2, axes=(1, 2), per_example=_per_example(name))
        return {"patches": patches, "windows": scitfds.Windows(2, 1, within=False)}

    return Workload(name, 32, options=options, box=(3, 4, PATCH, PATCH))


_PATCHED = {
    "volumes": _volumes("volumes"),
    "volumes" + LARGER: _volumes("volumes_10"),
    "volumes" + CROPPED: dataclasses.replace(_volumes("volumes"), options=_cropped_volumes),
    "grids": _grids("grids"),
    "grids" + LARGER: _grids("grids_10"),
}
_STREAMED = {
    "points": Workload("points_hdf5", 32),
    "points" + OVER_BUDGET: Workload("points_hdf5", 32, memory_budget=256 << 20),
    "digits": Workload("digits_hdf5", 256),
    "digits" + OVER_BUDGET: Workload("digits_hdf5", 256, memory_budget=32 << 20),
    "cubes": Workload("cubes", 4, options=lambda _: {"features": ["cube"]}),
    "gzip" + OVER_BUDGET: Workload("points", 32, memory_budget=256 << 20),
    "100 files": Workload("hundred_days", 32),
}
WORKLOADS = {
    "cubes": Workload(
        "cubes", 4, forms.logs, lambda s: {"transforms": {"cube": s.transforms.Log1p()}}
    ),
    "points": Workload("points", 32),
    "digits": Workload("digits", 256),
    "table": Workload("table", 256),
    "photos": Workload("photos", 64, forms.photos, _photos, is_random=True),
    "jets": Workload("jets", 256, forms.padded, _padded),
    "ids": Workload("ids", 256),
    "crops": Workload("pictures", 64, forms.crops, _crops, is_random=True),
    "windows": Workload(
        "series", 256, options=lambda s: {"windows": s.Windows(PAST_ROWS, 1)}, layout="windows"
    ),
    "clouds": Workload("clouds", 32, forms.clouds, _clouds, is_random=True),
    "events": Workload("events", 256, forms.padded, _padded),
    "sparse rows": Workload("sparse", 256, forms.flat, lambda _: {"flat": True}),
    "jets of one shape": Workload(
        "jets", 256, forms.static, lambda s: {"padded": s.Pad(to=forms.MOST_PARTICLES)}
    ),
    "buckets": Workload("tracks", 64, forms.masked, lambda s: {"padded": s.Pad()}, bucket="hits"),
    "table as a matrix": Workload(
        "table",
        256,
        forms.matrix,
        lambda _: {"stack": {"x": sorted(TABLE_COLUMNS)}},
        layout="matrix",
    ),
    # Within the budget, the loader would decode these only once.
    "PNGs": Workload("pngs", 64, forms.pngs, memory_budget=48 << 20),
    "zlib": Workload("spectra", 64, forms.inflated, memory_budget=48 << 20),
    "jets over budget": Workload("jets", 256, forms.padded, _padded, memory_budget=64 << 20),
    "ids over budget": Workload("ids", 256, memory_budget=32 << 20),
    "ids by 1": Workload("ids", 1),
    "ids by 4096": Workload("ids", 4096),
    "jets by 4096": Workload("jets", 4096, forms.padded, _padded),
    **{f"stream {k}": dataclasses.replace(v, is_streamed=True) for k, v in _STREAMED.items()},
    **_PATCHED,
    **{
        k + OVER_BUDGET: dataclasses.replace(v, memory_budget=128 << 20)
        for k, v in _PATCHED.items()
    },
}
