"""What import-linter's layers do not see: circles among the modules of one layer."""

import graphlib

import grimp
import pytest


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("scitfds", cache_dir=None)
    imports = {one: graph.find_modules_directly_imported_by(one) for one in graph.modules}
    assert "scitfds.building.buildable" in imports["scitfds.building.builder"]
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)
