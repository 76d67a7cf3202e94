"""What a format marks as one object is never taken apart, or paired with others, by its length."""

import shlex

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from scitfds.errors import SourceError
from tests.planning.helpers import column, commands_in, numbers, planned, texts, write

pytestmark = pytest.mark.filterwarnings("ignore")
CELLS = 12
# No two of these are equal, or one apart as bounds and their rows are.
APART = {"genes": 17, "entries": 21, "others": 7, "classes": 3, "notes": 9}


def matrix(shape, count, layout="csr"):
    places = np.random.default_rng(count).choice(np.prod(shape), count, replace=False)
    entries = np.arange(1.0, count + 1), np.unravel_index(places, shape)
    return scipy.sparse.coo_matrix(entries, shape).asformat(layout)


def parts(sparse, group, names=("data", "indices", "indptr")):
    values = sparse.data, sparse.indices, sparse.indptr
    return {f"{group}/{name}": some for name, some in zip(names, values, strict=True)}


def cells(x, genes, others, classes, notes, **_):
    kinds = pd.Categorical.from_codes(np.arange(CELLS) % classes, [f"k{n}" for n in range(classes)])
    obs = {"kind": kinds, "age": pd.array([None, *range(1, CELLS)], "Int64")}
    obsm = {"guides": matrix((CELLS, 8), others), "embedding": numbers(CELLS, 4000)}
    var, uns = {"size": numbers(genes)}, {"note": numbers(notes), "tree": matrix((5, 5), others)}
    return anndata.AnnData(x, obs=obs, var=var, obsm=obsm, uns=uns)


def h5ad(layout):
    def make(path, genes, entries, **lengths):
        x = matrix((CELLS, genes), entries, layout or "csr")
        with pd.option_context("future.infer_string", False):
            data = cells(x if layout else x.toarray(), genes, **lengths)
            data.write_h5ad(path := path.with_suffix(".h5ad"))
        return path

    return make


def npz(layout):
    def make(path, genes, entries, **_):
        scipy.sparse.save_npz(path, matrix((CELLS, genes), entries, layout))
        return path.with_suffix(".npz")

    return make


def tenx(path, genes, entries, **_):
    arrays = parts(matrix((genes, CELLS), entries, "csc"), "matrix")
    arrays |= {"matrix/shape": [genes, CELLS], "matrix/barcodes": texts(*"abcdefghijkl")}
    return write(path, arrays | {"matrix/features/id": texts(*map(str, range(genes)))})


def matlab(path, genes, entries, **_):
    arrays = parts(matrix((genes, CELLS), entries, "csc"), "A", ("data", "ir", "jc"))
    marks = {"A": {"MATLAB_class": b"double", "MATLAB_sparse": genes}}
    marks["y"] = {"MATLAB_class": b"double"}
    return write(path, arrays | {"y": numbers(3000, CELLS, dtype="f8")}, marks)


def nwb(path, entries, **_):
    spikes = matrix((CELLS, 30), entries)
    arrays = {"units/times": spikes.data, "units/times_index": spikes.indptr[1:]}
    marks = {"units/times_index": {"neurodata_type": "VectorIndex"}}
    return write(path, arrays | {"units/waveform": numbers(CELLS, 500)}, marks)


def options_of(words):
    flags, options = " ".join(map(shlex.quote, words)).split(" --")[1:], {}
    for name, *values in map(shlex.split, flags):
        if name == "ragged":
            options.setdefault(name, []).append(values)
        else:
            options[name] = values[0] if values else True
    return options


def plans(source):
    """The features of each reading that is taken or offered, by its options."""
    try:
        return {"": set(planned(source).fields)}
    except SourceError as question:
        ways = [*map(options_of, commands_in(str(question)))]
        assert ways, question
        return {repr(way): set(planned(source, **way).fields) for way in ways}


MAKERS = {"dense": h5ad(None), "csr": h5ad("csr"), "csc": h5ad("csc"), "10x": tenx}
MAKERS |= {"matlab": matlab, "nwb": nwb} | {f"{k}.npz": npz(k) for k in ("csr", "csc", "coo")}


@pytest.mark.parametrize("make", MAKERS.values(), ids=list(MAKERS))
def test_a_plan_does_not_change_when_unrelated_lengths_are_made_equal(tmp_path, make):
    due = plans(make(tmp_path / "apart", **APART))
    changes = [dict.fromkeys(APART, length) for length in (CELLS, CELLS + 1)]
    changes += [{"genes": CELLS}, {"entries": CELLS, "others": CELLS}, {"entries": 18}]
    changes += [{"entries": 17, "others": 17, "notes": 17}]
    for number, change in enumerate(changes):
        assert plans(make(tmp_path / f"equal_{number}", **APART | change)) == due, change


@pytest.mark.parametrize("layout", [None, "csr"])
def test_each_cell_gets_its_own_row_of_every_matrix(tmp_path, layout):
    path = h5ad(layout)(tmp_path / "a", **dict.fromkeys(APART, CELLS))
    with pytest.raises(SourceError) as question:
        planned(path)
    found = planned(path, **options_of(commands_in(str(question.value))[0]), keep_order=True)
    truth = anndata.read_h5ad(path)
    for name, rows in {
        "obsm/guides": truth.obsm["guides"],
        **({"X": truth.X} if layout else {}),
    }.items():
        assert [list(row) for row in column(found, f"{name}/data")] == [list(r.data) for r in rows]
    assert not [name for name in found.fields if name[0] in ("var", "uns") or "categories" in name]
    assert found.metadata["class_names"]["obs/kind/codes"] == [*truth.obs["kind"].cat.categories]


@pytest.mark.parametrize("layout", ["dia", "bsr", "coo", "csr"])
def test_no_sparse_matrix_is_a_table_of_its_parts_unasked(tmp_path, layout):
    with pytest.raises(SourceError, match="--per file"):
        planned(npz(layout)(tmp_path / "a", genes=CELLS, entries=CELLS + 1))


def test_matrices_that_are_alike_are_not_the_examples(tmp_path):
    pairs = {name: matrix((CELLS, CELLS), 100) for name in ("connectivities", "distances")}
    with pd.option_context("future.infer_string", False):
        anndata.AnnData(numbers(CELLS, 2), obsp=pairs).write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(SourceError, match=f"{CELLS} examples: ragged rows of 'obsp/conn"):
        planned(tmp_path / "a.h5ad")
