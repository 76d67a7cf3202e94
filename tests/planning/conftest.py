import itertools

import pytest
import tensorflow_datasets as tfds

import scitfds
from tests.inplace.alike import assert_opens_alike
from tests.planning.helpers import Stored, commands_in


@pytest.fixture
def convert(tmp_path):
    """Converts in source order, so that examples line up with rows. `open` must agree."""
    numbers = itertools.count()

    def run(source, **options):
        options = {"name": f"made_{next(numbers)}", "keep_order": True, **options}
        builder = scitfds.convert(source, data_dir=tmp_path / "data", **options)
        if not options.get("append"):  # whose rows are divided as they come
            assert_opens_alike(builder.data_dir, source, **options)
        return Stored(builder)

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
            assert_opens_alike(data_dir / "asked" / "1.0.0")
        return results

    return run


@pytest.fixture
def offers(cli, tmp_path):
    """Runs the first command that `inspect` prints with `flag`, and verifies its values."""
    numbers = itertools.count()

    def run(source, flag):
        shown, where = cli("inspect", source), ["--data_dir", tmp_path / "offered"]
        assert shown.code == 0, shown.err
        words = next(words for words in commands_in(shown.out) if flag in words)
        name = f"offer_{next(numbers)}"
        done = cli(*words, "--name", name, "--keep_order", *where)
        assert done.code == 0, done.err
        assert "every value matches" in cli("verify", name, *where, "--manual_dir", source).out
        assert_opens_alike(where[1] / name / "1.0.0")
        return Stored(tfds.builder_from_directory(where[1] / name / "1.0.0"))

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of a few rows, whose edges fall inside sequences and groups."""
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_ROWS", 7)
