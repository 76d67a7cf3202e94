"""The benchmark's peers give what the input holds, and its check would notice if they did not."""

import importlib

import h5py
import numpy as np
import pytest

from scripts.benchmarking import checking, files, inputs, jobs, patches, peer_sources
from scripts.benchmarking.workloads import WORKLOADS

SHAPES = {"volumes": (2, 96, 112, 80), "grids": (6, 4, 160, 144)}


@pytest.fixture(scope="module", params=SHAPES)
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs") / request.param
    inputs.fields(folder, SHAPES[request.param])
    return folder


def faults(source, batch):
    with h5py.File(source / files.FIELDS) as file:
        return list(checking.wrong_patches(file["field"][:], batch, WORKLOADS[source.name]))


def function_of(entry):
    module, name = entry.function.split(".")
    return getattr(importlib.import_module(f"scripts.benchmarking.{module}"), name)


@pytest.mark.parametrize("peer", ["h5py", "Blosc2", "xbatcher"])
def test_a_peer_gives_the_patches_of_the_input(source, tmp_path, peer):
    pytest.importorskip(jobs.OPTIONAL[peer][0])
    function_of(jobs.PREPARATIONS[f"prepare patches for {peer}"][source.name])(
        source, tmp_path, source.name
    )
    read = function_of(jobs.READS[f"cut {source.name}"][peer])
    assert faults(source, next(read(tmp_path, source.name, processes=False))) == []


def test_the_check_notices_one_wrong_bit(source):
    batch = next(patches.plain(source, source.name))
    assert faults(source, batch) == []
    name = "field" if "field" in batch else "future/field"
    batch[name].view(np.uint32).flat[-1] ^= 1
    assert faults(source, batch) == [f"other values of {name}"]


@pytest.mark.parametrize("source", ["volumes"], indirect=True)
def test_a_crop_is_found_without_its_corner(source):
    batch = next(patches.plain(source, "volumes"))
    del batch["patch_corner"]
    assert faults(source, batch) == []
    batch["number"] = 1 - batch["number"]
    assert "other values of field" in faults(source, batch)


def test_streamed_examples_are_looked_up_in_the_input(tmp_path):
    rows = {"x": np.random.default_rng(0).random((100, 5)), "y": np.arange(100)}
    name, workload = "stream points", WORKLOADS["stream points"]
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.update(rows)
    known = checking.numbered_examples(tmp_path)

    def faults_of(batch):
        return list(checking.wrong_examples(known, batch, workload))

    batch = {k: v.numpy() for k, v in next(iter(peer_sources.read_hdf5(tmp_path, name))).items()}
    assert faults_of(batch) == []
    assert faults_of({**batch, "y": batch["y"][::-1]}) == ["examples that the input does not hold"]
    assert faults_of({k: v[:32] for k, v in rows.items()}) == ["examples that are not shuffled"]
