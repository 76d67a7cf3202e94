import itertools

import pytest
import tensorflow_datasets as tfds

import scitfds
from tests.planning.helpers import Stored, commands_in


@pytest.fixture
def convert(tmp_path):
    """Converts in source order, so that examples line up with rows."""
    numbers = itertools.count()

    def run(source, **options):
        options = {"name": f"made_{next(numbers)}", "keep_order": True, **options}
        return Stored(scitfds.convert(source, data_dir=tmp_path / "data", **options))

    return run


@pytest.fixture
def answers(cli, tmp_path):
    """Expects `convert` to stop and ask. Runs each command as printed, and returns the results."""
    data_dir = tmp_path / "answered"

    def run(*words, cause=""):
        asked = cli("convert", *words, "--name", "asked", "--keep_order", "--data_dir", data_dir)
        assert asked.code == 1 and cause in asked.err, asked.err
        assert not (data_dir / "asked" / "1.0.0").exists()
        results = []
        for command in commands_in(asked.err):
            done = cli(*command)
            assert done.code == 0, done.err
            results.append(Stored(tfds.builder_from_directory(data_dir / "asked" / "1.0.0")))
            results[-1].examples()  # before the next answer replaces it
        return results

    return run
