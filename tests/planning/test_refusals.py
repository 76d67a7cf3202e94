"""Each refusal names the file and the cause, and builds nothing."""

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

from scitfds.building.tfds_names import CATALOG
from scitfds.formats.hdf5 import tree
from tests.planning.helpers import numbers, write


@pytest.fixture
def refusal(cli, tmp_path):
    def run(*words):
        name = () if "--name" in words else ("--name", "refused")
        done = cli("convert", *words, *name, "--data_dir", tmp_path / "data")
        assert done.code == 1 and not done.out
        assert not list((tmp_path / "data").rglob("*.tfrecord*"))
        return done.err

    return run


def missing_filter(file):
    options = {"compression": 305, "allow_unknown_filter": True}
    file.create_dataset("bad", (3,), "f4", **options).id.write_direct_chunk((0,), b"packed")


def lost_source(file):
    layout = h5py.VirtualLayout((3,), "f4")
    layout[:] = h5py.VirtualSource("gone.h5", "x", (3,))
    file.create_virtual_dataset("bad", layout)


def soft_cycle(file):
    file["bad/a"], file["bad/b"] = h5py.SoftLink("/bad/b"), h5py.SoftLink("/bad/a")


FAULTS = {
    "(id 305)": missing_filter,
    "broken external link to '/x' in gone.h5": lambda f: f.update(
        bad=h5py.ExternalLink("gone.h5", "/x")
    ),
    "needs gone.h5, which is gone": lost_source,
    "makes a link cycle": lambda file: file.create_group("bad").update(up=file["/"]),
    "part of a link cycle": soft_cycle,
    "'/', which makes a link cycle": lambda f: f.update(bad=h5py.ExternalLink("a.h5", "/")),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faults_in_a_file_stop_it_unless_left_out(cause, tmp_path, refusal, cli):
    with h5py.File(write(tmp_path / "a.h5", {"x": numbers(3)}), "a") as file:
        FAULTS[cause](file)
    message = refusal(tmp_path / "a.h5")
    assert "a.h5" in message and "/bad" in message and cause in message
    assert cli("inspect", tmp_path / "a.h5").code == 1
    assert "3 in all" in cli("inspect", tmp_path / "a.h5", "--skip", "bad").out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"CDF\x05" + bytes(40), "nccopy"),
        (b"\x0e\x03\x13\x01" + bytes(120), "h4toh5"),
        (b"<html>Not found</html>\n", "not an HDF5"),
        (b"", "empty"),
    ],
)
def test_other_formats_are_known_by_signature(content, cause, tmp_path, refusal):
    write(tmp_path / "in" / "a.h5", {"x": numbers(3)})
    (tmp_path / "in" / "b.h5").write_bytes(content)
    message = refusal(tmp_path / "in")
    assert "b.h5" in message and cause in message


def test_truncated_empty_and_typeless_files(tmp_path, refusal):
    path = write(tmp_path / "a.h5", {"x": numbers(3000)})
    path.write_bytes(path.read_bytes()[:5000])
    assert "truncated" in refusal(path)
    assert "no arrays" in refusal(write(path, {}))
    assert "no examples" in refusal(write(path, {"x": numbers(0, 3)}))
    message = refusal(write(path, {"wide": np.ones(3, np.longdouble)}))
    assert "nothing is left that TensorFlow has a type for ('wide'" in message


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"x": numbers(3, 2, dtype="f8"), "y": numbers(3)}, "'x' is float64 (2,) in b.h5"),
        ({"x": numbers(3, 2, 5), "y": numbers(3)}, "'x' is float32 (2, 5) in b.h5"),
        ({"x": numbers(3, 2)}, "b.h5 lacks 'y'"),
        ({"x": numbers(3, 2), "y": numbers(3), "z": numbers(3)}, "a.h5 lacks 'z'"),
        ({"x": numbers(3, 2), "y": numbers(2)}, "'x' has 3 rows, but 'y' has 2"),
    ],
)
def test_files_whose_schemas_differ(second, cause, tmp_path, refusal):
    write(tmp_path / "in" / "a.h5", {"x": numbers(20, 2), "y": numbers(20)})
    write(tmp_path / "in" / "b.h5", second)
    assert cause in refusal(tmp_path / "in")


def test_examples_over_the_record_limit(tmp_path, refusal):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (2, 1024, 1024, 512), "f4", chunks=True)
    for flags in ((), ("--per", "file"), ("--axis", "1", "--window", "512")):
        assert "over the 2 GiB limit" in refusal(tmp_path / "a.h5", *flags)


def test_limits_on_nesting_and_on_links_that_multiply(tmp_path, refusal, monkeypatch):
    assert "deeper than 64" in refusal(write(tmp_path / "a.h5", {"g/" * 70 + "x": [1]}))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**15,), "u1", chunks=True)
    assert "past the limits" in refusal(tmp_path / "a.h5")
    monkeypatch.setattr(tree, "MAX_REPEATED_GROUPS", 50)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("0")
        for level in range(1, 30):
            below = file.create_group(str(level))
            group["left/on"] = group["right/on"] = below
            group = below
    assert "over 50 times" in refusal(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--name", "mnist"], "TFDS's own catalog"),
        (["--name", "s3dis"], "packaged dataset"),
        (["--name", "My-Data"], "such as 'my_data'"),
        (["--arrays", "x", "nope"], "--arrays names 'nope'"),
        (["--skip", "*"], "no array is left"),
        (["--label", "nope"], "Choose from 'x', 'y'"),
        (["--axis", "2"], "has no axis 2"),
        (["--rows_of", "nope"], "--rows_of names 'nope'"),
        (["--groups", "g/*"], "no group matches"),
        (["--splits", "train=0.5", "test=0.2"], "add up to 1"),
        (["--splits", "0.8"], "NAME=SHARE"),
        (["--per", "file", "--window", "2"], "cuts nothing"),
        (["--ragged", "x"], "[arrays, index]"),
        (["--delimiter", ";"], "is for CSV files"),
        (["--join"], "pandas"),
    ],
)
def test_flags_that_cannot_work(flags, cause, tmp_path, refusal):
    assert cause in refusal(write(tmp_path / "a.h5", {"x": numbers(3, 2), "y": numbers(3)}), *flags)


def test_the_shipped_names_are_those_of_tfds():
    listed = tfds.list_builders(with_community_datasets=False)
    modules = (getattr(tfds.builder_cls(name), "__module__", "") for name in set(listed) - CATALOG)
    # Other tests register builders of their own.
    assert not [module for module in modules if module.startswith("tensorflow_datasets")]
    assert set(listed) >= CATALOG
