"""--fixed_lists, against pyarrow's own lists."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.planning.helpers import column, planned


def write(folder, *parts):
    for number, rows in enumerate(parts):
        pq.write_table(pa.table({"x": rows}), folder / f"{number}.parquet", row_group_size=2)
    return folder


@pytest.mark.parametrize(
    ("parts", "shape"),
    [
        ([[[1, 2], [3, 4], [5, 6]], [[7, 8]]], (2,)),
        ([[["a", "b"], ["c", "d"]]], (2,)),
        ([pa.array([[1], [2]], pa.large_list(pa.uint8()))], (1,)),
        ([[[[1, 2, 3], [4, 5, 6]]] * 3], (2, 3)),
        ([[[[[1], [2]]] * 3] * 2], (3, 2, 1)),
        ([[[[1, 2]], [], [[3, 4], [5, 6]]]], (None, 2)),
        ([[[1, 2], [3, 4], [1], [1, 2, 3]]], (None,)),  # whose footer counts two for each row
        ([[[1, 2], [3, 4]], [[1, 2, 3]]], (None,)),
        ([pa.array([[], []], pa.list_(pa.int8()))], (None,)),
    ],
)
def test_only_lists_of_one_length_are_tensors(tmp_path, parts, shape):
    found = planned(write(tmp_path, *parts), fixed_lists=True)
    assert found.fields["x",].shape == shape
    wanted = pq.read_table(tmp_path)["x"].to_pylist()
    assert [row.tolist() for row in column(found, "x")] == wanted


def test_a_null_list_has_no_length(tmp_path):
    found = planned(write(tmp_path, [[1.0], None, [2.0]]), fixed_lists=True)
    assert [row.tolist() for row in column(found, "x")] == [[1], [], [2]]


def test_each_member_of_a_struct_is_judged_alone(tmp_path):
    rows = [{"a": [1, 2], "b": [1]}, {"a": [3, 4], "b": [2, 3]}]
    found = planned(write(tmp_path, rows), fixed_lists=True)
    assert [field.shape for field in found.fields.values()] == [(2,), (None,)]
    assert np.array_equal(column(found, "x/a"), [[1, 2], [3, 4]])


def test_without_the_option_lists_vary_and_a_notice_names_it(tmp_path):
    found = planned(write(tmp_path, [[1, 2], [3, 4]]))
    assert found.fields["x",].shape == (None,) and "add --fixed_lists" in found.notices[0]
