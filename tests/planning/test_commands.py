"""`inspect`, `convert`, plans, reuse and the wrapper script."""

import json
import os
import pickle
import runpy
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.building.converted import builder_from_manifest
from scitfds.errors import DatasetError
from scitfds.formats.hdf5.format import Hdf5
from scitfds.planning.choices import Choices
from scitfds.planning.decide import decide
from scitfds.planning.read.parts import read_part
from scitfds.planning.survey import Survey, find_sources
from scitfds.storage.manifest import read_manifest
from tests.planning.helpers import Stored, commands_in, numbers, write
from tests.support import ROOT, run_python

ARRAYS = {"x": numbers(6, 2), "y": np.arange(6), "w": numbers(6), "mean": numbers(2)}


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "in" / "a.h5", {**ARRAYS, "wide": np.ones(6, np.longdouble)})


def test_inspect_shows_each_array_and_loads_no_tensorflow(path):
    script = (
        "import sys; from scitfds.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    )
    done = run_python("-c", script, "inspect", path, "--skip", "w")
    *lines, modules = [" ".join(line.split()) for line in done.out.splitlines()]
    assert not {"tensorflow", "tensorflow_datasets", "pyarrow", "numba"} & set(modules.split())
    assert "x (6, 2) float32" in lines and any("6 in all (train 6)" in line for line in lines)
    assert lines[lines.index("Features:") :] == [
        "Features:",
        "x float32 (2,)",
        "y int64",
        "",
        "Metadata:",
        "mean array",
        "",
        "Skipped:",
        "wide TensorFlow has no type for its 128-bit floats",
        "w not chosen",
        "",
        "To build it:",
        "6 examples: as above. One example is one row of 'x', 'y'.",
        f"scitfds convert {path} --name a --skip w",
    ]


def test_the_commands_of_inspect_run_one_after_another(tmp_path, cli):
    shown = cli("inspect", write(tmp_path / "mnist.h5", {"\x1b[2J": numbers(64, 64)}))
    commands = commands_in(shown.out)
    assert shown.code == 0 and "\x1b" not in shown.out and len(commands) == 2
    assert [cli(*words, "--data_dir", tmp_path).code for words in commands] == [0, 0]


def test_the_printed_line_and_a_pickled_builder_work_in_a_fresh_process(path, tmp_path, cli):
    line = cli("convert", path, "--name", "fresh", "--data_dir", tmp_path / "data").out.strip()
    builder = builder_from_manifest(read_manifest(tmp_path / "data/fresh/1.0.0"), tmp_path / "new")
    plan = builder._make_plan(builder._find_sources(None), tmp_path)
    (tmp_path / "job").write_bytes(pickle.dumps((builder, plan.splits["train"][0])))
    script = f"""
import pickle, sys, tensorflow_datasets as tfds
print(sorted(int(example["y"]) for example in {line}), "scitfds" in sys.modules)
builder, part = pickle.loads(open(sys.argv[1], "rb").read())
print(builder.name, [int(example["y"]) for _, example in builder._generate_examples(part)])
"""
    done = run_python("-c", script, tmp_path / "job")
    assert done.out.splitlines() == ["[0, 1, 2, 3, 4, 5] False", "fresh [0, 1, 2, 3, 4, 5]"]


def test_a_repeat_is_reused_without_a_survey_and_changes_are_noticed(tmp_path, monkeypatch, capsys):
    held = write(tmp_path / "elsewhere" / "held.h5", ARRAYS)
    path = write(tmp_path / "in" / "a.h5", {"x": h5py.ExternalLink(held, "x"), "y": ARRAYS["y"]})
    options = {"name": "again", "data_dir": tmp_path / "in", "splits": {"a": 0.5, "b": 0.5}}
    scitfds.convert(path.parent, **options)
    with monkeypatch.context() as patch:
        patch.delattr(Hdf5, "describe")
        assert scitfds.convert(path.parent, **options).info.splits["a"].num_examples == 3
    assert "Reusing" in capsys.readouterr().err
    with pytest.raises(DatasetError, match="option splits has changed"):
        scitfds.convert(path, **{**options, "splits": {"b": 0.5, "a": 0.5}})
    os.utime(held, (1, 1))
    with pytest.raises(DatasetError, match=r"held\.h5 has changed"):
        scitfds.convert(path, **options)
    assert scitfds.convert(path, overwrite=True, **options).is_prepared()


def test_a_plan_is_saved_edited_and_run_again(path, tmp_path, cli):
    plan, where = tmp_path / "plan.json", ("--data_dir", tmp_path / "data")
    assert cli("inspect", path, "--name", "planned", "--keep_order", "--save_plan", plan).code == 0
    assert cli("convert", path, "--name", "planned", "--keep_order", *where).code == 0
    assert "Reusing" in cli("convert", "--plan", plan, *where).err
    content = json.loads(plan.read_text())
    content["features"].update(w=None, x="inputs/position")
    content["options"]["label"] = "y"
    content["sources"] = ["in/a.h5"]
    plan.write_text(json.dumps(content))
    assert "has changed" in cli("convert", "--plan", plan, *where).err
    stored = Stored(scitfds.convert(plan=plan, data_dir=where[1], overwrite=True))
    assert stored.names == {"inputs/position", "y"} and stored.info.supervised_keys[1] == "y"
    stored.assert_holds("inputs/position", ARRAYS["x"])


def test_bad_plans_are_explained_and_other_files_never_overwritten(path, tmp_path, cli):
    plan, before = tmp_path / "plan.json", path.read_bytes()
    for text, cause in {
        "{": "not valid JSON",
        "[]": "not a scitfds plan",
        '{"scitfds_plan": 1, "options": {"windw": 2}}': "no option 'windw'",
        '{"scitfds_plan": 1, "options": {"window": "2"}}': "positive whole number",
        '{"scitfds_plan": 1, "sources": "a.h5"}': "'sources'",
    }.items():
        plan.write_text(text)
        assert cause in cli("inspect", path, "--plan", plan).err
    assert cli("inspect", path, "--save_plan", path).code == 1 and path.read_bytes() == before


def test_a_builder_comes_back_from_its_manifest_after_the_sources_move(path, tmp_path, convert):
    second = write(path.with_name("0.h5"), ARRAYS)
    stored = convert([path, second], splits={"train": 0.75, "test": 0.25}, skip=["w"])
    manifest = read_manifest(stored.builder.data_dir)
    shutil.move(tmp_path / "in", tmp_path / "moved")
    again = builder_from_manifest(manifest, tmp_path / "other", tmp_path / "moved")
    again.download_and_prepare(plain=True)
    assert read_manifest(again.data_dir).options == manifest.options
    Stored(again).assert_holds(("x", "test"), stored["x", "test"])


def test_the_wrapper_script_takes_a_folders_own_files(path, tmp_path, capsys):
    main = runpy.run_path(str(ROOT / "scripts" / "hdf5_to_tfrecords.py"))["main"]
    for other in ("b.h5", "c.hdf5", "below/d.h5"):
        write(path.parent / other, ARRAYS)
    assert main(["--input-file-path", str(path)]) == 0
    assert tfds.builder_from_directory(path.parent / "a/1.0.0").info.splits.total_num_examples == 6
    out = tmp_path / "out"
    assert main(["--input-file-path", str(path.parent), "-r", "--output-file-path", str(out)]) == 0
    assert tfds.builder_from_directory(out / "in/1.0.0").info.splits.total_num_examples == 12
    with pytest.raises(SystemExit):
        main(["--input-file-path", str(path.parent)])
    assert "Add -r" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["rows", "variable", "ragged"])
def test_reading_takes_no_more_memory_at_ten_times_the_size(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 1 << 19)

    def peak(rows):
        values = np.ones((rows, 4096), "f4")
        with h5py.File(write(tmp_path / "a.h5", {"n": np.full(rows, 4096)}), "a") as file:
            if kind == "variable":
                file.create_dataset("x", (rows,), h5py.vlen_dtype("f4"))[...] = values
            else:
                file["x"] = values.reshape(-1) if kind == "ragged" else values
        choices = Choices(ragged=[["x", "n"]] if kind == "ragged" else [])
        tracemalloc.start()
        survey = Survey(find_sources([str(tmp_path / "a.h5")]), choices)
        decided = decide(survey, choices, lambda _: [])
        blocks = (b for part in decided.parts["train"] for b in read_part(decided.tables, part))
        # h5py allocates sequences where tracemalloc does not see them.
        sizes = [sum(row.nbytes for row in block.columns["x"]) for block in blocks]
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sum(sizes) == values.nbytes
        return max(most, *sizes)

    assert peak(1000) < 1.5 * peak(100)
