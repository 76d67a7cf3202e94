"""CosmoFlow's dark-matter universes, cut into cubes."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow_datasets as tfds

from scitfds import Part, PartsBuilder, Plan, hdf5
from scitfds.building.encoding import Encoder
from scitfds.building.features import features_for
from scitfds.building.generation import LeafValues
from scitfds.building.growth import Growth
from scitfds.building.listing import Access, Listing
from scitfds.datasets.options import require
from scitfds.formats.parts import Field, Key, Sources
from scitfds.planning.split_names import check_fractions

from . import splits, universes

_DESCRIPTION = """
N-body simulations of dark matter, made by ExaLearn and hosted at NERSC. Each universe is a grid of
particle counts at four redshifts, cut into cubes in the order of MLPerf HPC's CosmoFlow benchmark.
The task is to predict four cosmological parameters from one cube.
"""
_CITATION = """
@inproceedings{cosmoflow2018,
  title = {CosmoFlow: Using Deep Learning to Learn the Universe at Scale},
  booktitle = {SC18},
  year = {2018},
  doi = {10.1109/SC.2018.00068},
  eprint = {1808.04728},
}
"""
_HOMEPAGE = "https://portal.nersc.gov/project/m3363/"
_LABELS = {
    "unit_params": Field(np.dtype("float32"), (4,), doc="The parameters scaled to [-1, 1)."),
    "physical_params": Field(np.dtype("float64"), (4,), doc="The parameters."),
    "universe": Field(np.dtype(object), doc="The file, relative to the source folder."),
    "cube_index": Field(np.dtype("int32"), doc="Place in the universe, first axis slowest."),
}


@dataclasses.dataclass(eq=False)
class Config(tfds.core.BuilderConfig):
    """Options.

    Attributes:
        cube_size: The side of a cube. It must divide the side of every universe.
        split_fractions: Shares of train, validation and test, where no folders say.
        zlib: Store cubes compressed: about a fifth of the size, and slower to read.
    """

    cube_size: int = 128
    split_fractions: Sequence[float] = (0.8, 0.1, 0.1)
    zlib: bool = False

    def __post_init__(self) -> None:
        valid = type(self.cube_size) is int and self.cube_size > 0
        require(self, "cube_size", valid, "a positive integer")
        require(self, "zlib", isinstance(self.zlib, bool), "true or false")
        check_fractions(self.split_fractions)


class Builder(PartsBuilder, skip_registration=True):
    name = "cosmo_universe"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [Config(name="default", description="Cubes of side 128.")]
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
    Download universes from {_HOMEPAGE} (cosmoUniverse_2019_05_4parE) and point --manual_dir at
    them, or write small synthetic ones with `scitfds sample cosmo_universe --out DIR`.
    """

    def _info(self) -> tfds.core.DatasetInfo:
        side, channels = self.builder_config.cube_size, universes.NUM_REDSHIFTS
        cube = Field(np.dtype("int16"), (side, side, side, channels), doc="Particle counts.")
        features = {
            **features_for({"cube": cube}, zlib=self.builder_config.zlib),
            **features_for(_LABELS),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=_DESCRIPTION,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("cube", "unit_params"),
            homepage=_HOMEPAGE,
            citation=_CITATION,
        )

    def _plan(self, sources: Sources) -> Plan:
        return self._plan_from(sources, 0)

    def _plan_added(self, growth: Growth) -> Plan:
        return self._plan_from(growth.whole, len(growth.stored.files))

    def _plan_from(self, sources: Sources, start: int) -> Plan:
        """The files before `start` count only for the choice of splits."""
        config = self.builder_config
        headers = universes.read_headers(
            Sources(sources.root, sources.files[start:]), config.cube_size
        )
        names = [sources.relative(path) for path in sources.files]
        assigned = splits.assign(names, config.split_fractions, sources.root)
        chosen = {
            split: [n - start for n in some if n >= start] for split, some in assigned.items()
        }
        first = headers[0]
        parameters = list(first.parameter_names)
        return Plan(
            splits={s: [part for n in chosen[s] for part in headers[n].slabs] for s in chosen},
            synthetic=any(header.synthetic for header in headers),
            metadata={
                "parameter_names": parameters,
                "redshifts": list(first.redshifts),
                "columns": {
                    "cube": [f"z={redshift:g}" for redshift in first.redshifts],
                    "unit_params": parameters,
                    "physical_params": parameters,
                },
            },
        )

    def _origin_rows(self, part: Part) -> np.ndarray:
        with hdf5.open_file(part.path) as file:
            blocks = universes.blocks(file["full"], part, self.builder_config.cube_size)
            return np.concatenate([numbers.ravel() for _, numbers in blocks])

    def _access(self, parts: Sequence[Part], ordered: bool) -> Access:
        return Access.STREAM if self.builder_config.zlib else Access.SIZED

    def _list_examples(self, part: Part, ordered: bool) -> Listing:
        numbers, encoder = self._origin_rows(part), Encoder(self.info.features)
        varying: dict[str, LeafValues] = {
            "cube_index": numbers,
            "universe": [part.detail] * len(numbers),
        }
        # Any values of the other features take as many bytes.
        columns = [
            varying[leaf.name]
            if leaf.name in varying
            else np.broadcast_to(np.zeros(leaf.shape, leaf.dtype), (len(numbers), *leaf.shape))
            for leaf in encoder.leaves
        ]
        keys = [f"{part.detail}:{number}" for number in numbers.tolist()]
        return Listing(keys, numbers, encoder.encode(columns).sizes)

    def _generate_examples(self, part: Part) -> Iterator[tuple[Key, dict[str, object]]]:
        with hdf5.open_file(part.path) as file:
            labels = {"physical_params": hdf5.read(file["physPar"]), "universe": part.detail}
            # The one cast that may round: MLPerf trains on float32 targets.
            labels["unit_params"] = hdf5.read(file["unitPar"]).astype(np.float32)
            for index, cube in universes.cubes(file["full"], part, self.builder_config.cube_size):
                yield f"{part.detail}:{index}", {"cube": cube, "cube_index": index, **labels}
