"""One example a group, an array or a file; and their rows, stacked."""

import h5py
import numpy as np
import pytest

from scitfds.errors import SourceError
from scitfds.storage.manifest import read_manifest
from tests.planning.helpers import numbers, texts, write

STEPS = {"demo_0": 3, "demo_2": 5, "demo_10": 4}


def demonstrations(path):
    arrays = {"mask/train": texts("demo_0", "demo_2"), "mask/valid": texts("demo_10")}
    attributes = {"data": {"env": "lift"}}
    for name, steps in STEPS.items():
        for key in ("actions", "obs/pose", "next_obs/pose"):
            arrays[f"data/{name}/{key}"] = numbers(steps, 7, seed=steps)
        attributes[f"data/{name}"] = {"steps": steps, "robot": "arm", "note": name[-1]}
        attributes[f"data/{name}/actions"] = {"units": "rad"}
    return write(path, arrays, attributes)


def test_sibling_groups_are_examples_with_ragged_axes(tmp_path, convert):
    stored = convert(demonstrations(tmp_path / "a.h5"))
    assert stored.names == {"actions", "obs/pose", "next_obs/pose", "group", "@steps", "@note"}
    assert stored["group"] == [f"data/{name}".encode() for name in STEPS]
    assert stored.info.features["actions"].shape == (None, 7)
    stored.assert_holds("obs/pose", [numbers(n, 7, seed=n) for n in STEPS.values()])
    assert stored["@steps"] == [3, 5, 4] and stored["@note"] == [b"0", b"2", b"0"]
    assert stored.metadata["attributes"]["/*"] == {"robot": "arm"}
    assert stored.metadata["attributes"]["/data"] == {"env": "lift"}
    assert stored.metadata["units"] == {"actions": "rad"}
    assert stored.metadata["arrays"]["mask/valid"] == ["demo_10"]


def test_stacked_groups_give_rows_and_stay_separate_series(tmp_path, convert):
    stored = convert(demonstrations(tmp_path / "a.h5"), stack=True)
    stored.assert_holds("actions", np.concatenate([numbers(n, 7, seed=n) for n in STEPS.values()]))
    assert stored["group"][2:4] == [b"data/demo_0", b"data/demo_2"]
    assert read_manifest(stored.builder.data_dir).splits["train"].file_starts == [3, 8]


def test_one_episode_is_rows_not_two_groups(tmp_path, convert):
    arrays = {key: numbers(5, 7) for key in ("actions", "obs/pose", "next_obs/pose")}
    assert convert(write(tmp_path / "a.h5", arrays)).counts == {"train": 5}


def test_several_free_axes_empty_arrays_and_text(tmp_path, convert):
    one = {"image": numbers(2, 3), "boxes": numbers(2, 4), "words": texts("a", "b").reshape(1, 2)}
    two = {"image": numbers(4, 1), "boxes": np.array([]), "words": texts("c", "d").reshape(2, 1)}
    arrays = {f"cat/k/{name}": values for name, values in one.items()}
    arrays |= {f"dog/m/{name}": values for name, values in two.items()}
    with h5py.File(write(tmp_path / "a.h5", arrays), "a") as file:
        for group, lengths in (("cat/k", [1, 2]), ("dog/m", [3])):
            runs = file.create_dataset(f"{group}/runs", (len(lengths),), h5py.vlen_dtype("i4"))
            for place, length in enumerate(lengths):
                runs[place] = np.arange(length)
    stored = convert(tmp_path / "a.h5")
    stored.assert_holds("image", [one["image"], two["image"]])
    stored.assert_holds("boxes", [one["boxes"], np.zeros((0, 4), "f4")])
    assert [v.tolist() for v in stored["words/shape"]] == [[1, 2], [2, 1]]
    assert stored["words/values"][1].tolist() == [b"c", b"d"]
    assert [v.tolist() for v in stored["runs/lengths"]] == [[1, 2], [3]]
    assert stored["runs/values"][0].tolist() == [0, 0, 1]


def test_groups_within_splits(tmp_path, convert):
    groups = ("train/a", "train/b", "train/c", "test/a")
    arrays = {f"{group}/x": numbers(len(group), 2) for group in groups}
    stored = convert(write(tmp_path / "a.h5", arrays, {g: {"y": len(g)} for g in groups}))
    assert stored.counts == {"train": 3, "test": 1}
    assert (stored["group", "test"], stored["@y", "test"]) == ([b"test/a"], [6])


def test_a_group_that_lacks_an_array_is_not_dropped(tmp_path, answers):
    arrays = {f"g{n}/{name}": numbers(n + 2) for n in range(4) for name in "xy"}
    del arrays["g2/y"]
    (without,) = answers(write(tmp_path / "a.h5", arrays), cause="'g2' lacks 'y'")
    assert (without.counts, without.names) == ({"train": 4}, {"x", "group"})


def test_numbered_arrays_may_be_shards_columns_or_examples(tmp_path, answers):
    arrays = {f"data_{n}": numbers(4, 3, seed=n) for n in (1, 2, 10)}
    shards, columns, each = answers(write(tmp_path / "a.h5", arrays), cause="shards")
    shards.assert_holds("data", np.concatenate(list(arrays.values())))
    columns.assert_holds("data_10", arrays["data_10"])
    each.assert_holds("data", list(arrays.values()))
    assert each["array"] == [b"data_1", b"data_2", b"data_10"]


def test_parallel_families_pair_up_by_number(tmp_path, convert):
    arrays = {
        f"{g}/{n:03}": numbers(n + 1, 2, seed=len(g)) for g in ("in", "out") for n in range(4)
    }
    stored = convert(write(tmp_path / "a.h5", arrays), per="array")
    assert stored.names == {"in", "out", "array"}
    stored.assert_holds("out", [numbers(n + 1, 2, seed=3) for n in range(4)])


def test_one_volume_a_file_with_its_own_parameters(tmp_path, answers):
    for n in range(3):
        arrays = {"full": numbers(6, 5, 5, seed=n), "params": numbers(4, seed=n), "kind": "a"}
        write(tmp_path / "in" / f"u{n}.h5", arrays, {"/": {"seed": n}})
    files, slices, carried = answers(tmp_path / "in", cause="its own 'params'")
    carried.assert_holds("params", [numbers(4, seed=n // 6) for n in range(18)])
    files.assert_holds("full", [numbers(6, 5, 5, seed=n) for n in range(3)])
    assert files["@seed"] == [0, 1, 2] and files["file"] == [b"u0.h5", b"u1.h5", b"u2.h5"]
    assert files["kind"] == [b"a"] * 3 and slices.counts == {"train": 18}


def test_files_of_scalars_are_one_example_each(tmp_path, convert):
    paths = [write(tmp_path / f"{n}.h5", {"a": n, "b": n / 4}) for n in range(2)]
    assert convert(paths)["b"] == [0, 0.25]


@pytest.mark.parametrize("value", [2.5, "warm", [1, 2]], ids=str)
def test_an_appended_file_may_be_the_first_to_differ_in_an_attribute(value, tmp_path, convert, cli):
    def save(n, heat, units="m"):
        said = {"/": {"heat": heat, "n": n}, "x": {"units": units}}
        write(tmp_path / f"in/{n}.h5", {"x": numbers(4, 3, seed=n)}, said)

    usual = {float: 1.0, str: "cold", list: [0, 0]}[type(value)]
    options = {"name": "a", "per": "file", "rename": {"@n": "number"}}
    save(0, usual), save(1, usual), convert(tmp_path / "in", **options)
    for n in (2, 3):
        save(n, value)
        grown = convert(tmp_path / "in", append=True, **options)
    assert grown["number"] == [0, 1, 2, 3] and "@heat" not in grown.names
    said = [
        some["member_attributes"][k]["@heat"] for k, some in grown.metadata["by_source"].items()
    ]
    assert said == [usual, usual, value, value]
    verified = cli("verify", "a", "--data_dir", tmp_path / "data", "--manual_dir", tmp_path / "in")
    assert "every value matches" in verified.out, verified.out
    save(4, value, units="km")
    with pytest.raises(SourceError, match=r"4\.h5: .*units.*--overwrite"):
        convert(tmp_path / "in", append=True, **options)
    assert "@heat" in convert(tmp_path / "in", overwrite=True, **options).names
