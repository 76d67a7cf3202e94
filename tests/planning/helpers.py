"""Writing small sources, and reading converted datasets back with stock TFDS."""

import shlex

import h5py
import hdf5plugin
import numpy as np

from scitfds.planning import plan_file
from scitfds.planning.decide import decide
from scitfds.planning.read.parts import read_part
from scitfds.planning.survey import Survey, find_sources
from scitfds.support import nests
from tests.support import assert_same_bits, stock_examples

FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True},
    {"compression": "lzf", "fletcher32": True},
    dict(hdf5plugin.Zstd()),
    dict(hdf5plugin.Blosc()),
]


def write(path, arrays, attributes=None, **file_options):
    """`attributes` maps the path of a group or an array to its attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", **file_options) as file:
        for key, values in arrays.items():
            file[key] = values
        for key, some in (attributes or {}).items():
            (file[key] if key in file else file.create_group(key)).attrs.update(some)
    return path


def numbers(*shape, dtype="f4", seed=0):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


def texts(*values):
    return np.array(values, h5py.string_dtype())


class Stored:
    """A dataset on disk. `stored["a/b"]` is that feature in every example of the first split."""

    def __init__(self, builder):
        self.builder, self.info = builder, builder.info
        self.metadata = dict(builder.info.metadata)
        self.counts = {name: split.num_examples for name, split in self.info.splits.items()}
        self._splits = {}

    def examples(self, split=None):
        split = split or next(iter(self.counts))
        if split not in self._splits:
            flat = map(nests.flatten, stock_examples(self.builder.data_dir, split))
            self._splits[split] = [{nests.joined(k): v for k, v in one.items()} for one in flat]
        return self._splits[split]

    @property
    def names(self):
        return set(self.examples()[0])

    def __getitem__(self, key):
        name, split = key if isinstance(key, tuple) else (key, None)
        return [example[name] for example in self.examples(split)]

    def assert_holds(self, key, expected):
        actual = self[key]
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, expected, strict=True):
            if isinstance(wanted, bytes):
                assert got == wanted
            else:
                wanted = np.asarray(wanted)
                assert_same_bits(got, wanted.astype(object) if wanted.dtype.kind == "S" else wanted)


def commands_in(message):
    """The arguments of each command that a question prints."""
    lines = (line.strip() for line in message.splitlines())
    return [shlex.split(line)[1:] for line in lines if line.startswith("scitfds convert ")]


def planned(source, **options):
    """The conversion alone, which is quicker than a build."""
    request = plan_file.request([str(source)], None, options, None)
    files = find_sources(request.sources, *request.choices.files_apart)
    survey = Survey(files, request.choices)
    return decide(survey, request.choices, lambda _: ["scitfds", "convert"])


def column(conversion, name, split="train"):
    blocks = (b for part in conversion.parts[split] for b in read_part(conversion.tables, part))
    return [
        value for block in blocks for value in nests.flatten(block.columns)[tuple(name.split("/"))]
    ]
