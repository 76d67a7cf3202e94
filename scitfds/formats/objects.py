"""What a format stores as several arrays but means as one object, such as a sparse matrix.

The arrays get `spans`, so that planning pairs none with others that only happen to be as long.
"""

import collections
from collections.abc import Mapping
from dataclasses import replace

from scitfds.formats.attributes import text
from scitfds.formats.contents import Array, Contents, Division
from scitfds.support.nests import KeyPath, joined

# A file with none of these attributes and names holds no such object.
_MARKS = frozenset(["encoding-type", "h5sparse_format", "MATLAB_sparse", "neurodata_type"])
_TELLING_NAMES = frozenset(["indptr", "obs", "__categories"])
# AnnData's names for what lies along its variables. All else but `uns` lies along observations.
_ALONG_VARIABLES = ("var", "varm", "varp")
# Beside the matrix of a 10x Genomics file, whose columns are the cells.
_10X_GENES = ("features", "genes", "gene_names")


def mark_objects(contents: Contents) -> None:
    is_said = any(not _MARKS.isdisjoint(some) for some in contents.attributes.values())
    if not is_said and all(_TELLING_NAMES.isdisjoint(array.path) for array in contents.arrays):
        return
    marker = _Marker(contents)
    contents.arrays = [marker.marked(array) for array in contents.arrays]
    contents.marks.is_one_table = () in marker.tables or marker.kind(()) == "MuData"


class _Marker:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._names: Mapping[KeyPath, set[str]] = collections.defaultdict(set)
        for path in (array.path for array in contents.arrays):
            for depth, name in enumerate(path):
                self._names[path[:depth]].add(name)
        self._compounds = {array.path for array in contents.arrays if array.elements[0].path}
        self.tables = {group for group in self._names if self._is_anndata(group)}
        self._matrices = {group: kind for group in self._names if (kind := self._sparse(group))}

    def kind(self, path: KeyPath) -> str:
        return text(self._contents.attribute(path, "encoding-type"))

    def _is_anndata(self, group: KeyPath) -> bool:
        """Before version 0.8 only its two data frames were marked, and before 0.7 compounds."""
        frames = (*group, "obs"), (*group, "var")
        is_older = all(self.kind(f) == "dataframe" or f in self._compounds for f in frames)
        return self.kind(group) == "anndata" or (is_older and "X" in self._names[group])

    def _sparse(self, group: KeyPath) -> str:
        """SciPy's name for the layout of a sparse matrix, or "sparse" if the file gives none."""
        said, names = self._contents.attributes.get(group, {}), self._names[group]
        if "MATLAB_sparse" in said:
            return "csc"
        if self.kind(group).endswith("_matrix"):
            return self.kind(group).removesuffix("_matrix")
        has_shape = "shape" in names or "shape" in said
        is_compressed = has_shape and names >= {"data", "indices", "indptr"}
        return text(said.get("h5sparse_format")) or ("sparse" if is_compressed else "")

    def _span(self, what: str, path: KeyPath) -> str:
        return f"{what} of {self._contents.path}/{joined(path)}"

    def marked(self, array: Array) -> Array:
        path, group = array.path, array.path[:-1]
        if (layout := self._matrices.get(group)) and (member := self._in_matrix(array, layout)):
            return member
        if self._is_index(path) or self._is_index((*group, f"{path[-1]}_index")):
            return self._in_nwb_column(array)
        for depth, name in enumerate(path):
            above = path[:depth]
            if self.kind(above) == "awkward-array":
                return replace(array, spans=(self._span("values", path),), whole=above)
            is_listing = name == "categories" and self.kind(above) == "categorical"
            is_genes = name in _10X_GENES and above in self._matrices
            if is_listing or is_genes or name == "__categories":
                return replace(array, spans=(self._span("items", (*above, name)),))
        return replace(array, spans=spans) if (spans := self._axes(path)) else array

    def _axes(self, path: KeyPath) -> tuple[str, ...]:
        """The spans of a dense array or a sparse matrix, by its place in AnnData's layout."""
        table = next((path[:n] for n in range(len(path))[::-1] if path[:n] in self.tables), None)
        if table is None:
            return ()
        if path[len(table)] == "raw" and path[len(table) + 1 :]:
            table = (*table, "raw")
        part, variables = path[len(table)], self._span("variables", table)
        if part == "uns":
            return (self._span("items", path[:-1]),) * 2
        if part in _ALONG_VARIABLES:
            return variables, variables if part == "varp" else self._span("columns", path)
        if part in ("X", "layers"):
            return "", variables
        return ("", self._span("columns", path)) if part == "obsm" else ()

    def _in_matrix(self, array: Array, layout: str) -> Array | None:
        group, name = array.path[:-1], array.path[-1]
        entries = self._span("entries", group)
        if name in ("data", "indices", "ir", "row", "col"):
            return replace(array, spans=(entries,), whole=group)
        if name not in ("indptr", "jc", "shape", "offsets", "coords"):
            return None
        array = replace(array, spans=(self._span("values", array.path),), whole=group)
        if name not in ("indptr", "jc"):
            return array
        rows, columns = self._axes(group) or ("", "")
        along = {"csc": columns, "bsr": self._span("blocks", group)}.get(layout, rows)
        return replace(array, divides=Division(entries, along, "bounds", layout == "csc"))

    def _is_index(self, path: KeyPath) -> bool:
        is_marked = text(self._contents.attribute(path, "neurodata_type")) == "VectorIndex"
        return is_marked and path[-1].endswith("_index")

    def _in_nwb_column(self, array: Array) -> Array:
        """`x_index` has the end of each row in `x`, and may have an index of its own."""
        path, group = array.path, array.path[:-1]
        own = self._span("items", path) if self._is_index((*group, f"{path[-1]}_index")) else ""
        target = (*group, path[-1].removesuffix("_index"))
        divides = Division(self._span("items", target), own, "ends") if target != path else None
        return replace(
            array, spans=(own or self._span("ends", path),), whole=target, divides=divides
        )
