"""`scitfds.convert` takes every flag of `scitfds convert`, and does the same with it."""

import argparse
import inspect

import numpy as np
import pytest

import scitfds
from scitfds.cli.main import main
from scitfds.errors import UsageError
from scitfds.formats import registry
from scitfds.planning.choices import Choices
from scitfds.planning.option_kinds import flags_of
from tests.planning.helpers import numbers, write


def names_of(parser):
    return {action.dest for action in parser._actions if action.help != argparse.SUPPRESS}


def test_every_flag_is_a_keyword(monkeypatch):
    parsers = []
    monkeypatch.setattr(argparse.ArgumentParser, "print_help", lambda self: parsers.append(self))
    with pytest.raises(SystemExit):
        main(["convert", "--help"])
    of_formats = argparse.ArgumentParser(add_help=False)
    for options in registry.all_options():
        options.add_flags(of_formats)
    flags = names_of(parsers[0]) - names_of(of_formats) - {"sources", "help"}
    own = inspect.signature(scitfds.convert).parameters.keys() - {"source", "options"}
    assert flags == own | flags_of(Choices).keys()
    assert names_of(of_formats) == {n for o in registry.all_options() for n in vars(o.create())}


@pytest.mark.parametrize(
    "keywords",
    [
        {"skip_lines": 1, "no_header": True, "decimal": ","},
        {"skip_lines": 1, "no_quotes": False, "csv": {"header": False, "decimal": ","}},
    ],
)
def test_a_formats_flags_are_keywords_too(tmp_path, keywords):
    (source := tmp_path / "a.csv").write_text("9;9\n1,5;2\n2,5;3\n")
    rows = scitfds.data_source(scitfds.open(source, **keywords))
    assert [[*row.values()] for row in rows] == [[1.5, 2], [2.5, 3]]


@pytest.mark.parametrize(
    ("keywords", "shards", "examples"),
    [
        ({"num_shards": np.int64(3), "max_examples_per_split": 7}, 3, 7),
        ({"max_shard_size_mb": 1, "plain": True}, 2, 12),
        ({"file_format": "array_record"}, 1, 12),
    ],
)
def test_keywords_build_what_the_flags_do(tmp_path, cli, capsys, keywords, shards, examples):
    source = write(tmp_path / "a.h5", {"x": numbers(12, 30_000)})
    given = {"name": "a", "per": "row", "quiet": True, **keywords}
    ours, theirs = tmp_path / "keywords", tmp_path / "flags"
    builder = scitfds.convert(source, data_dir=ours, save_plan=f"{ours}.json", **given)
    assert capsys.readouterr().err == ""
    split = builder.info.splits["train"]
    assert (split.num_shards, split.num_examples) == (shards, examples)
    flags = [f"--{k}" if value is True else f"--{k}={value}" for k, value in given.items()]
    done = cli("convert", source, "--data_dir", theirs, "--save_plan", f"{theirs}.json", *flags)
    assert done.code == 0, done.err

    def stored(folder):
        pattern = f"a/1.0.0/*.{keywords.get('file_format', 'tfrecord')}-*[0-9]"
        shards = {path.name: path.read_bytes() for path in folder.glob(pattern)}
        return shards, folder.with_suffix(".json").read_text()

    assert stored(ours) == stored(theirs) and len(stored(ours)[0]) == shards


@pytest.mark.parametrize(
    "keywords",
    [
        {"num_shards": 0},
        {"max_shard_size_mb": "1"},
        {"max_examples_per_split": True},
        {"file_format": "parquet"},
        {"plain": "no"},
        {"quiet": "no"},
    ],
    ids=str,
)
def test_a_bad_value_is_named(tmp_path, keywords):
    with pytest.raises(UsageError, match=f"{min(keywords)} must be"):
        scitfds.convert(tmp_path / "a.h5", name="a", data_dir=tmp_path, **keywords)
