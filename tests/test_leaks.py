"""State that must not pass between a run and the rest of the process, or an earlier run."""

import importlib
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import scitfds
from scitfds.formats.exact import InexactError, cast_exactly
from tests import builders
from tests.planning.helpers import write


def convert(folder, value):
    source = write(folder / "a.h5", {"x": np.full((4000, 64), value)})
    options = {"name": "flat", "data_dir": folder / "data"}
    builder = scitfds.convert(source, overwrite=True, **options)
    return builders.prepare(builder, overwrite=True, num_shards=8)


@pytest.mark.parametrize("engine", ["graph", "indexed"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_never_mixes_two_builds(tmp_path, engine, shuffle):
    options = {"batch_size": 10, "engine": engine, "shuffle": shuffle, "memory_budget": 1 << 18}
    batches = iter(scitfds.load(convert(tmp_path, 1), epochs=2, **options))
    seen = [next(batches)]
    convert(tmp_path, 2)
    try:
        seen += batches
    except tf.errors.OpError as error:
        assert "replaced while it was being read" in error.message
    else:
        assert len(seen) == 800  # from files that were open already
    assert all((batch["x"].numpy() == 1).all() for batch in seen)


def test_writing_to_a_batch_leaves_what_the_dataset_holds(tmp_path):
    loaded = scitfds.load(convert(tmp_path, 1), batch_size=500)
    for held in (loaded.cache().prefetch(1), tf.data.Dataset.from_tensors(next(iter(loaded)))):
        for batch in scitfds.as_numpy(held):
            batch["x"][:] = 0
        assert all((batch["x"].numpy() == 1).all() for batch in held)


def test_casting_on_threads_leaves_warnings_alone():
    def cast(_):
        with pytest.raises(InexactError):
            cast_exactly(np.full(50_000, 1j), "f4")
        return cast_exactly(np.ones(50_000, "c16"), "f4").sum()

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        before = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(cast, range(200))) == {50_000}
        assert warnings.filters == before


BUILDER = """
from leaky_helpers.scaling import scaled
from tests import builders

class Scaled(builders.Series, skip_registration=True):
    def _generate_examples(self, part):
        for key, example in super()._generate_examples(part):
            yield key, {"x": scaled(example["x"])}
"""


def test_work_done_by_other_code_is_not_resumed(tmp_path, monkeypatch):
    def build(factor):
        helper = tmp_path / "leaky_helpers" / "scaling.py"
        helper.parent.mkdir(exist_ok=True)
        helper.write_text(f"def scaled(x):\n    return x * 0 + {factor}\n")
        for name in ("leaky_builder", "leaky_helpers.scaling"):
            sys.modules.pop(name, None)
        builder = importlib.import_module("leaky_builder").Scaled(data_dir=tmp_path / "data")
        return builders.prepare(builder, source, workers=1)

    source = builders.write_series(tmp_path / "in")
    (tmp_path / "leaky_builder.py").write_text(BUILDER)
    monkeypatch.syspath_prepend(tmp_path)
    (source / "die_at_2").write_text("SIGINT")
    with pytest.raises(KeyboardInterrupt):
        build(1)
    (batch,) = scitfds.batches(build(22), batch_size=60, padded=True)
    assert set(batch["x"].flat) == {22}
