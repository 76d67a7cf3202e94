"""What import-linter's layers do not see: circles among the modules of one layer."""

import graphlib

import grimp
import pytest

# The circles that are left, each by one of its imports.
KNOWN = {
    ("scitfds.transforms.base", "scitfds.transforms.chains"),
    ("scitfds.transforms.imagenet", "scitfds.transforms.cropping"),
    ("scitfds.transforms.kernels.affine", "scitfds.transforms.missing"),
}


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("scitfds", cache_dir=None)
    imports = {
        one: {b for b in graph.find_modules_directly_imported_by(one) if (one, b) not in KNOWN}
        for one in graph.modules
    }
    assert "scitfds.building.buildable" in imports["scitfds.building.builder"]
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)
