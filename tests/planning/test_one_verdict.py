"""A conversion, an append and a mixture agree on whether two files mean the same."""

import json
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scitfds
from scitfds.errors import ScitfdsError, SourceError, UsageError
from tests.planning.helpers import column, commands_in, numbers, planned, texts, write

GRID = np.array([10.0, 20, 30])
# For each aspect, its meanings, each in one or more spellings.
ASPECTS = {
    "x@units": [["K"], ["degC"], [None, ""]],
    "x@gain": [[2, 2.0], [0.5], [None]],
    "x@scale_factor": [[None, 1.0], [0.5]],
    "y@missing_value": [[-1, np.array([-1.0])], [-9], [None]],
    "y@flag_meanings": [["sea land", "sea  land "], ["land sea"]],
    "t@units": [["days since 2000-01-01", "day since 2000-1-1 0:00"], ["days since 1990-01-01"]],
    "t@calendar": [["noleap", "365_day"], [None, "standard", "Gregorian"], ["360_day"]],
    "@class_names": [[["a", "b"]], [["b", "a"]]],
    "what@offset": [[-40.0], [-60.0]],
    "axes": [[("lat", "lon"), ("", "lon"), ("", "")], [("lon", "lat")]],
    "lat": [[GRID, GRID.astype("f4")], [GRID[::-1]]],
    "lat@units": [["degrees_north"], ["m"]],
    "column_names": [[("u", "v", "w")], [("w", "v", "u")]],
}


def source(path, said):
    arrays = {"x": numbers(12, 3, 3), "y": np.arange(12) % 2, "t": np.arange(12)}
    arrays |= {"lat": said["lat"], "column_names": texts(*said["column_names"])}
    attributes = {}
    for key, value in said.items():
        owner, at, name = key.rpartition("@")
        if at and value is not None:
            attributes.setdefault(f"run/{owner}".strip("/"), {})[name] = value
    with h5py.File(
        write(path, {f"run/{k}": v for k, v in arrays.items()}, attributes), "a"
    ) as file:
        for axis, label in enumerate(said["axes"], 1):
            file["run/x"].dims[axis].label = label
    return path


def verdicts(folder, first, second, **options):
    def accepts(action, *arguments, **more):
        try:
            action(*arguments, data_dir=folder / "data", **more)
        except ScitfdsError:
            return False
        return True

    options |= {"per": "row"}
    scitfds.convert(
        source(folder / "in/1.h5", first).parent, name="one", data_dir=folder / "data", **options
    )
    scitfds.convert(
        source(folder / "in/2.h5", second), name="two", data_dir=folder / "data", **options
    )
    return {
        "mixture": accepts(scitfds.batches, ["one", "two"], batch_size=4),
        "append": accepts(scitfds.convert, folder / "in", name="one", append=True, **options),
        "conversion": accepts(scitfds.convert, folder / "in", name="both", **options),
    }


USUAL = {aspect: meanings[0][0] for aspect, meanings in ASPECTS.items()}


@pytest.mark.parametrize("aspect", ASPECTS)
def test_all_three_refuse_each_difference(aspect, tmp_path):
    other = USUAL | {aspect: ASPECTS[aspect][1][0]}
    assert not any(verdicts(tmp_path, USUAL, other, raw=True).values())


@settings(max_examples=15)
@given(data=st.data(), raw=st.booleans())
def test_all_three_come_to_the_right_verdict(data, raw, tmp_path_factory):
    changed = data.draw(st.sets(st.sampled_from(sorted(ASPECTS.keys() - {"axes"})), max_size=1))
    first, second = {}, {}
    for aspect, meanings in ASPECTS.items():
        place = data.draw(st.integers(0, len(meanings) - 1))
        first[aspect] = data.draw(st.sampled_from(meanings[place]))
        second[aspect] = data.draw(st.sampled_from(meanings[place - (aspect in changed)]))
    # Otherwise it is applied, and each file's own decides the type.
    raw |= (first["x@scale_factor"], second["x@scale_factor"]) != (None, None)
    found = verdicts(folder := tmp_path_factory.mktemp("verdict"), first, second, raw=raw)
    shutil.rmtree(folder)
    assert set(found.values()) == {not changed}, (found, changed)


def test_each_files_own_packing_is_no_difference(tmp_path):
    first, second = (USUAL | {"x@scale_factor": factor} for factor in (0.5, 0.25))
    assert all(verdicts(tmp_path, first, second).values())


def test_a_mixture_names_the_difference_and_minds_only_what_is_read(tmp_path):
    verdicts(tmp_path, USUAL, USUAL | {"lat": GRID[::-1]})
    where = {"data_dir": tmp_path / "data", "batch_size": 4}
    with pytest.raises(
        UsageError, match=r"'run/lat': \[10.0, 20.0, 30.0\] in one/1.0.0, but \[30.0"
    ):
        scitfds.batches(["one", "two"], **where)
    assert len(scitfds.batches(["one", "two"], features=["y"], **where)) == 6


def test_what_was_mixed_on_purpose_grows_and_mixes_with_its_like(tmp_path, cli):
    other, where = USUAL | {"x@units": "degC"}, {"data_dir": tmp_path / "data"}
    assert verdicts(tmp_path, USUAL, other, allow_mixed=True) == {
        "mixture": False, "append": True, "conversion": True
    }  # fmt: skip
    assert len(scitfds.batches(["one", "both"], batch_size=4, **where)) == 12
    with pytest.raises(UsageError, match="units"):
        scitfds.batches(["two", "both"], batch_size=4, **where)
    assert cli("verify", tmp_path / "data/one/1.1.0", "--manual_dir", tmp_path / "in").code == 0


@pytest.mark.parametrize("key", ["columns", "units", "attributes", "coordinates", "by_source"])
def test_a_builders_own_list_under_one_of_our_keys(key, tmp_path):
    path = write(tmp_path / "a.h5", {"x": numbers(12, 2)})
    for name, listed in {"one": ["a", "b"], "two": ["a", "b"], "other": ["b", "a"]}.items():
        folder = scitfds.convert(path, name=name, data_dir=tmp_path).data_path
        (folder / "metadata.json").write_text(json.dumps({key: listed}))
        for ours in folder.glob("scitfds_*"):
            ours.unlink()
    assert scitfds.statistics(["one", "two"], data_dir=tmp_path)["x"].count == 48
    if key in ("columns", "units"):
        with pytest.raises(UsageError, match=key):
            scitfds.batches(["one", "other"], data_dir=tmp_path, batch_size=4)


@pytest.mark.parametrize("options", [{"per": "file"}, {"per": "group"}, {"stack": True}])
def test_records_must_have_their_axes_in_one_order(options, tmp_path):
    for name, axes in {"a.h5": "zyx", "b.h5": "zxy"}.items():
        with h5py.File(
            write(tmp_path / name, {f"g{n}/v": numbers(2, 3, 3) for n in (1, 2)}), "a"
        ) as file:
            for n, label in enumerate(axes):
                file["g2/v"].dims[n].label = label
    with pytest.raises(SourceError, match="the axes of"):
        planned(tmp_path, **options)


def sweeps(path, group, **differing):
    arrays = {f"scan/part{n}/data": np.full((6, 8), n, "u1") for n in (1, 2)}
    said = {f"scan/part{n}/{group}": {k: v[n - 1] for k, v in differing.items()} for n in (1, 2)}
    return write(path, arrays, said)


@pytest.mark.parametrize("options", [{}, {"per": "group"}, {"stack": True}])
@pytest.mark.parametrize(
    ("group", "differing"),
    [
        ("what", {"gain": (0.5, 0.5), "offset": (-32.0, -64.0)}),
        ("what", {"quantity": ("DBZH", "ZDR")}),
        ("calibration", {"scale_factor": (1.0, 2.0)}),
        ("info", {"units": ("m", "km")}),
    ],
)
def test_siblings_whose_meaning_lies_in_a_subgroup(group, differing, options, tmp_path):
    with pytest.raises(SourceError, match=f"{group}@{[*differing][-1]}") as refusal:
        planned(sweeps(tmp_path / "a.h5", group, **differing), **options)
    if not options:
        assert commands_in(str(refusal.value))[0][-2:] == ["--per", "file"]


def test_a_subgroup_that_agrees_or_comes_with_each_example_is_no_difference(tmp_path):
    path = sweeps(tmp_path / "a.h5", "what", gain=(0.5, 0.5), started=("noon", "dusk"))
    assert planned(path).metadata["subgroups"] == {"data": {"what@gain": 0.5}}
    path = sweeps(tmp_path / "b.h5", "what", gain=(0.5, 2.0))
    assert column(planned(path, carry=["what@gain"]), "what@gain") == [0.5, 2.0]
    assert planned(tmp_path, per="file").counts == {"train": 2}
