"""The main job from an installed wheel, outside the checkout, and from the checkout itself."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement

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


def test_a_readers_install_needs_no_tensorflow(installed, tmp_path):
    """Python sees only the wheel, and what requirements-reader.txt would install."""
    wanted = re.findall(r"^\w.*", (ROOT / "requirements-reader.txt").read_text(), re.MULTILINE)
    while wanted:
        requirement = Requirement(wanted.pop())
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            package = importlib.metadata.distribution(requirement.name)
            wanted += package.requires or []
            for top in {file.parts[0] for file in package.files} - {"..", *os.listdir(tmp_path)}:
                (tmp_path / top).symlink_to(package.locate_file(top))
    script = f"""
import importlib.util, sys
sys.path += {[str(installed), str(tmp_path)]}
import scitfds
assert not any(map(importlib.util.find_spec, ["tensorflow", "tensorflow_datasets", "h5py"]))
crop = {{"image": scitfds.transforms.ImageNetEval(8, 8)}}
options = dict(data_dir=sys.argv[1], batch_size=1)
batch = next(iter(scitfds.batches("image_archive", transforms=crop, dtype="bfloat16", **options)))
print(batch["image"].shape, batch["image"].dtype)
print(sorted(scitfds.data_source("events", data_dir=sys.argv[1])[0]))
"""
    outcome = run_python("-I", "-S", "-c", script, ROOT / "tests/stored/1_kinds")
    assert outcome.out == "(1, 8, 8, 3) bfloat16\n['grid', 'group', 'hits']\n", outcome.err
