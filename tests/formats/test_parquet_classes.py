"""Class names in the metadata that Hugging Face's `datasets` writes."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scitfds.errors import SourceError
from tests.planning.helpers import column, planned


def label(names):
    return {"names": names, "_type": "ClassLabel"}


def write(path, features, **columns):
    about = features and {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=about), path)


def test_each_code_keeps_its_name_wherever_it_lies(tmp_path):
    orders = [["cat", "dog", "eel"], ["eel", "cat"], ["dog", "fox"]]
    for number, names in enumerate(orders):
        features = {
            "y": label(names),
            "tags": {"feature": label(names), "_type": "List"},
            "deep": [[label(names)]],
            "box": {"feature": {"kind": label(names)}, "_type": "Sequence"},
            "about": {"_type": label(names)},
        }
        write(
            tmp_path / f"{number}.parquet",
            features,
            y=pa.array([1, -1, None, 0], "int8" if number else "int64"),
            tags=[[1, 0], [], [-100], [0]],
            deep=[[[1], [0]]] * 4,
            box=[{"kind": [1]}] * 4,
            about=[{"_type": 1}] * 4,
        )
    found = planned(tmp_path, keep_order=True)
    every = ("cat", "dog", "eel", "fox")

    def named(codes, names=every):
        return [names[code] if code >= 0 else code for code in codes]

    def due(*codes):
        return [name for names in orders for name in named(codes, names)]

    assert found.fields["y",].class_names == found.fields["about", "_type"].class_names == every
    assert named(column(found, "y")) == due(1, -1, -1, 0)
    assert named(column(found, "about/_type")) == due(1, 1, 1, 1)
    lists = {"tags": (1, 0, -100, 0), "deep/values": (1, 0) * 4, "box/kind": (1,) * 4}
    assert found.metadata["class_names"] == {name: [*every] for name in lists}
    for name, codes in lists.items():
        assert named(code for row in column(found, name) for code in row) == due(*codes)


def test_a_name_that_repeats_stays_two_classes(tmp_path):
    write(tmp_path / "a.parquet", {"y": label(["crane", "owl", "crane"])}, y=[0, 2])
    assert planned(tmp_path).fields["y",].class_names == ("crane", "owl", "crane.1")


@pytest.mark.parametrize("features", [{"y": label(["a"])}, {"y": {"_type": "ClassLabel"}}, 3])
def test_metadata_that_does_not_describe_integers_is_not_used(tmp_path, features):
    write(tmp_path / "a.parquet", features, y=[0.5])
    assert planned(tmp_path).fields["y",].class_names is None


@pytest.mark.parametrize("code", [2, -2])
def test_a_code_without_a_name_is_refused(tmp_path, code):
    write(tmp_path / "a.parquet", {"y": label(["a", "b"])}, y=[0, code])
    with pytest.raises(SourceError, match=f"'y' holds {code}, but the metadata names 2"):
        planned(tmp_path)


def test_a_file_without_names_has_those_that_the_others_agree_on(tmp_path):
    write(tmp_path / "0.parquet", None, y=[1])
    write(tmp_path / "1.parquet", {"y": label(["a", "b"])}, y=[0])
    assert planned(tmp_path).fields["y",].class_names == ("a", "b")
    write(tmp_path / "2.parquet", {"y": label(["b", "a"])}, y=[0])
    with pytest.raises(SourceError, match=r"0\.parquet.*names no classes"):
        planned(tmp_path)
