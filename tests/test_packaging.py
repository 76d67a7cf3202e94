"""The main job from an installed wheel, outside the checkout, and from the checkout itself."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, run_python, write_universe

TFDS = "from tensorflow_datasets.scripts.cli.main import launch_cli; launch_cli()"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel built from the sdist, unpacked."""
    folder = tmp_path_factory.mktemp("packaging")
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "docs")
    shutil.copytree(ROOT, folder / "checkout", ignore=skipped)
    command = [sys.executable, "-m", "build", "--no-isolation", "-o", folder, folder / "checkout"]
    subprocess.run(command, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_everything_inside_one_package(installed):
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["scitfds"]
    for folder in ("datasets", "checksums", "scitfds"):
        home = installed if folder == "scitfds" else installed / "scitfds"
        files = (path for path in (ROOT / folder).rglob("*.*") if "__pycache__" not in path.parts)
        assert [path for path in files if not (home / path.relative_to(ROOT)).exists()] == []


def test_tfds_build_from_the_wheel_then_tfds_load_without_scitfds(installed, tmp_path):
    arrays = write_universe(tmp_path / "source" / "u.hdf5", side=128)
    where = ["--manual_dir", "source", "--data_dir", "data"]
    check = f"import scitfds; assert scitfds.__file__.startswith({str(installed)!r}); "
    environment = {**os.environ, "PYTHONPATH": str(installed)}
    words = ["build", "cosmo_universe", "--imports", "scitfds", *where]
    built = run_python("-c", check + TFDS, *words, cwd=tmp_path, env=environment)
    assert built.code == 0, built.err
    script = """
import sys
sys.modules["scitfds"] = None
import tensorflow_datasets as tfds
(example,) = tfds.as_numpy(tfds.load("cosmo_universe", split="train", data_dir="data"))
print(example["cube"].sum(), example["physical_params"].tolist())
"""
    loaded = run_python("-c", script, cwd=tmp_path)
    assert loaded.out == f"{arrays['full'].sum()} {arrays['physPar'].tolist()}\n", loaded.err


def test_tfds_build_of_a_folder_with_tfds_flags(tmp_path):
    write_universe(tmp_path / "source" / "u.hdf5")
    words = ["build", "datasets/cosmo", "--manual_dir", tmp_path / "source", "--data_dir", tmp_path]
    words += ["--config", '{"name": "c", "cube_size": 4}', "--num_shards", 2]
    words += ["--file_format", "array_record", "--max_examples_per_split", 6]
    built = run_python("-c", TFDS, *words, cwd=ROOT)
    assert built.code == 0, built.err
    assert "num_examples=6, num_shards=2" in built.out
    assert len(list(tmp_path.glob("cosmo_universe/c/1.0.0/*.array_record-*"))) == 2
