"""Layouts in which several rules meet, read by the first command that `inspect` prints."""

import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from numpy.testing import assert_array_equal

import scitfds
from scitfds.errors import SourceError, UsageError
from scitfds.planning.choices import Choices
from scitfds.planning.decide import decide
from scitfds.planning.propose.metadata import LABEL
from scitfds.planning.survey import Survey, find_sources
from tests.planning.helpers import column, numbers, planned, write
from tests.planning.offered import offered, opened
from tests.planning.pairs import examples, save

GRID = [(row, col) for row in (1, 2, 3) for col in (1, 2, 3)]


@pytest.mark.parametrize(
    "patterns",
    [
        ["img/tile_{0}_{1}_ch1.npy", "mask/tile_{0}_{1}.npy"],
        ["S1/tile_{0}_{1}.npy", "mask/tile_{0}_{1}.npy"],
        ["set2_HR/{0}{1}.npy", "set2_LR/X2/{0}{1}x2.npy"],
        [f"p20_{{0}}_{{1}}/p20_{{0}}_{{1}}_{kind}.npy" for kind in ("t1", "t1ce", "t2", "seg")],
        ["images/c_{0}_{1}_0000.npy", "images/c_{0}_{1}_0001.npy", "labels/c_{0}_{1}.npy"],
        ["S1/patch_{0}_{1}.npy", "S2/patch_{0}_{1}.npy"],
        ["sub-{0}{1}/sub-{0}{1}_T1w.npy", "sub-{0}{1}/sub-{0}{1}_T2w.npy"],
        ["X/img{0}{1}.npy", "Y/0{0}{1}.npy"],
    ],
)
def test_a_number_that_names_a_kind_is_not_that_of_the_example(patterns, tmp_path, cli):
    for n, place in enumerate(GRID):
        for pattern in patterns:
            save(tmp_path / pattern.format(*place), np.full((8, 8), n, "f4"))
    found = opened(tmp_path, **offered(cli, tmp_path)[0])
    held = [[frame[0, 0] for frame in some] for some in found.values() if np.ndim(some) == 3]
    assert held == [[*range(9)]] * len(patterns)


@pytest.mark.parametrize(
    "stems",
    [["-1_2", "1_2", "1_-2"], ["0.1", "0.01", "1.0"], ["00a1", "0a01", "a01"], ["n_e", "e_n"]],
)
def test_names_with_the_same_words_and_numbers_pair_by_their_spelling(stems, tmp_path, cli):
    for n, stem in enumerate(stems):
        save(tmp_path / f"img/t{stem}.npy", np.full((8, 8), n, "f4"))
        save(tmp_path / f"mask/t{stem}_mask.npy", np.full((8, 8), n, "u1"))
    found = opened(tmp_path, **offered(cli, tmp_path)[0])
    assert len(found["img"]) == len(stems)
    assert_array_equal(found["img"], found["mask"])


def test_sensors_with_different_bands(tmp_path, cli):
    for n in range(3):
        save(tmp_path / f"S1/patch_{n}.npy", np.full((2, 8, 8), n, "f4"))
        save(tmp_path / f"S2/patch_{n}.npy", np.full((5, 8, 8), n, "f4"))
    found = opened(tmp_path, **offered(cli, tmp_path)[0])
    assert_array_equal(found["S1"], np.array(found["S2"])[:, :2])


def test_subjects_are_no_sensors(tmp_path):
    for subject, n in GRID:
        save(tmp_path / f"s{subject}/{n}.tif", numbers(4, 4))
    assert planned(tmp_path).counts == {"train": 9}


@pytest.mark.parametrize("name", ["a_list.h5", "z_list.h5"])
def test_rows_are_joined_by_a_field_of_a_compound(name, tmp_path, cli):
    rows, order = np.arange(5), np.array([3, 0, 4, 1, 2])
    write(tmp_path / "cubes.h5", {"x": rows[:, None] * np.ones(3), "id": rows + 50})
    write(tmp_path / name, {"t": np.rec.fromarrays([order + 50, order * 1.0], names="id,y")})
    found = opened(tmp_path, **offered(cli, tmp_path)[0])
    assert [row[0] for row in found["x"]] == found["t/y"] and found["id"] == found["t/id"]


def test_files_that_do_not_fit_side_by_side_are_told_why(tmp_path):
    write(tmp_path / "a.h5", {"x": numbers(9, 2), "id": np.arange(9)})
    write(tmp_path / "b.h5", {"z": numbers(7), "id": np.arange(7) + 20})
    with pytest.raises(SourceError, match=r"Nor do the files fit side by side: .*b\.h5: its 'id'"):
        planned(tmp_path)


def test_a_state_one_wider_than_its_action_has_no_steps(tmp_path, cli):
    path = write(tmp_path / "a.h5", {"observations": numbers(30, 9), "actions": numbers(30, 8)})
    assert offered(cli, path)[0] == {}


def test_short_markers_of_splits(tmp_path, cli):
    for folder, cases in {"imagesTr": (1, 2), "labelsTr": (1, 2), "imagesTs": (3,)}.items():
        (tmp_path / folder).mkdir()
        for n in cases:
            volume = nibabel.Nifti1Image(np.full((4, 4, 4), n, "u1"), np.eye(4))
            nibabel.save(volume, tmp_path / folder / f"liver_{n}.nii.gz")
    options = offered(cli, tmp_path)[0]
    train, test = (examples(tmp_path, split, **options) for split in ("train", "test"))
    assert [(one["images"].max(), one["labels"].max()) for one in train] == [(1, 1), (2, 2)]
    assert [(one["images"].max(), "labels" in one) for one in test] == [(3, False)]


def test_a_missing_partner_is_named_before_any_command(tmp_path, cli):
    for name in ("input/a", "input/b", "input/c", "input/d", "target/a", "target/c", "target/d"):
        save(tmp_path / f"{name}.npy", numbers(8, 8))
    assert "input/b.npy: no file like" in cli("inspect", tmp_path).err
    assert planned(tmp_path, per="file").counts == {"train": 7}


@pytest.mark.parametrize("are_alike", [False, True])
@pytest.mark.parametrize(
    "ids",
    [
        lambda n: {"TARGETID": n + 39_000},
        lambda n: {"halo_id": n + 500.0},
        lambda n: {"pulse": n + 500},
        lambda n: {"run_no": n // 4, "event": n % 4},
    ],
)
def test_rows_are_joined_by_numbers_of_any_name(ids, are_alike, tmp_path, cli):
    rows, order = np.arange(8), np.array([5, 2, 7, 0, 3, 6, 1, 4])
    maps, mass = ("data", "data") if are_alike else ("maps", "mass")
    write(tmp_path / "maps.h5", {maps: rows[:, None] * np.ones(3), **ids(rows)})
    write(tmp_path / "mass.h5", {mass: order * 1.0, **ids(order)})
    for options in {"beside": True, "skip": [*ids(rows)]}, offered(cli, tmp_path)[0]:
        found = opened(tmp_path, **options)
        maps, mass = (found.get(name) or found[f"{name}/data"] for name in ("maps", "mass"))
        assert [row[0] for row in maps] == mass == [*rows]


def test_sorted_targets_are_no_ids(tmp_path):
    values = np.array([900, 100, 500, 300])
    save(tmp_path / "x.npy", values)
    save(tmp_path / "y.npy", np.sort(values))
    assert opened(tmp_path, beside=True) == {"x": [*values], "y": sorted(values)}


def test_a_scalar_of_text_can_be_a_key(tmp_path, cli):
    for n in range(4):
        arrays = {"k": numbers(3, 2, 4 + n), "dose": numbers(3), "site": f"site {n // 2}"}
        write(tmp_path / f"scan{n}.h5", arrays)
    assert offered(cli, tmp_path)[0] == {"carry": ["site"]}
    found = planned(tmp_path, carry="site", split_from="site")
    assert found.counts == {"site_0": 6, "site_1": 6}


def test_steps_of_episodes_come_first(tmp_path, cli):
    episode = np.repeat([0, 1], [9, 11])
    flat = {"obs": numbers(20, 3), "actions": numbers(20, 2)}
    write(tmp_path / "flags.h5", flat | {"dones": np.isin(np.arange(20), [8, 19])})
    parts = {f"demo_{n}/{k}": v[episode == n] for n in (0, 1) for k, v in flat.items()}
    write(tmp_path / "groups.h5", parts)
    pd.DataFrame({"Episode": episode, "Action": numbers(20)}).to_csv(tmp_path / "log.csv")
    for source in sorted(tmp_path.iterdir()):
        assert opened(source, **offered(cli, source)[0])["sequence"] == [*episode]
    pd.DataFrame({"run": episode, "mass": numbers(20)}).to_csv(tmp_path / "events.csv")
    assert offered(cli, tmp_path / "events.csv")[0] == {}


def test_dated_rows_are_kept_in_order_and_have_no_steps(tmp_path, cli):
    arrays = {"data": numbers(12, 5, 1, 16), "dates": np.arange(12)}
    path = write(tmp_path / "a.h5", arrays, {"dates": {"units": "days since 2020-01-01"}})
    assert offered(cli, path) == [{"keep_order": True}, {}]


def test_a_last_year_of_a_fair_size_comes_first(tmp_path, cli):
    months = np.arange("2018-01", "2022-01", dtype="M8[M]").astype("M8[ns]")
    maps = xr.Dataset({"u": (("time", "x"), numbers(48, 2))}, {"time": months})
    maps.to_netcdf(path := tmp_path / "a.nc")
    assert planned(path, **offered(cli, path)[0]).counts == {"train": 36, "test": 12}


@pytest.mark.parametrize(
    ("shape", "rows", "earlier"),
    [((10, 64), 10, 64), ((10, 21, 21), 10, 21), ((3, 40), 40, 40), ((8, 8, 30), 30, 30)],
)
def test_matlab_arrays_of_one_shape(shape, rows, earlier, tmp_path, cli):
    scipy.io.savemat(path := tmp_path / "a.mat", {"a": numbers(*shape), "u": numbers(*shape)})
    assert planned(path).counts == {"train": rows}
    counts = {planned(path, **one).counts["train"] for one in offered(cli, path)}
    assert counts >= {shape[0], shape[-1]}
    dated = Survey(find_sources([str(path)]), Choices(), is_dated=True)
    assert decide(dated, Choices(), lambda _: []).counts == {"train": earlier}


def test_few_sequences_fill_every_split(tmp_path, convert):
    ids, shares = np.repeat([4, 9, 2], [5, 8, 6]), {"train": 0.8, "validation": 0.1, "test": 0.1}
    pd.DataFrame({"id": ids, "x": np.arange(19)}).to_parquet(path := tmp_path / "a.parquet")
    stored = convert(path, group_by="id", steps=True, splits=shares)
    assert [stored["id", split] for split in shares] == [[4] * 5, [9] * 8, [2] * 6]
    with pytest.raises(UsageError, match="3 are too few"):
        planned(path, group_by="id", steps=True, splits=dict.fromkeys("abcd", 0.25))


def test_ranges_of_a_feature_that_the_test_set_lacks(tmp_path):
    frame = pd.DataFrame({"x": np.arange(4.0), "year": [1, 2, 3, 4]})
    frame.to_parquet(tmp_path / "train.parquet")
    frame[["x"]].to_parquet(tmp_path / "test.parquet")
    found = planned(tmp_path, split_at=["year", "validation=4"])
    assert found.counts == {"train": 3, "validation": 1, "test": 4}


def test_flags_and_counts_are_no_labels():
    assert not any(map(LABEL.fullmatch, ["on_target", "is_off_target", "n_classes", "has_label"]))
    assert all(map(LABEL.fullmatch, ["target", "train_labels", "region_class", "y_true"]))


def test_a_label_of_text_becomes_classes(tmp_path, cli, convert):
    (tmp_path / "in").mkdir()
    kinds = ["b10", "b2", "", "b2"]
    pd.DataFrame({"x": np.arange(4), "kind": kinds}).to_csv(tmp_path / "in/1.csv", index=False)
    assert any("--classes kind" in one for one in planned(tmp_path / "in", label="kind").notices)
    options = offered(cli, tmp_path / "in", "--label", "kind")[0]
    stored = convert(tmp_path / "in", name="s", **options)
    assert stored["kind"] == [1, 0, -1, 0] and stored.info.features["kind"].names == ["b2", "b10"]
    pd.DataFrame({"x": [4], "kind": ["b10"]}).to_csv(tmp_path / "in/2.csv", index=False)
    grown = convert(tmp_path / "in", name="s", append=True, **options)
    assert grown["kind"] == [1, 0, -1, 0, 1]
    pd.DataFrame({"x": [5], "kind": ["a"]}).to_csv(tmp_path / "in/3.csv", index=False)
    with pytest.raises(scitfds.ScitfdsError, match="kind"):
        convert(tmp_path / "in", name="s", append=True, **options)
    with pytest.raises(UsageError, match="needs one text"):
        planned(tmp_path / "in", classes="x")


def test_classes_from_a_table(tmp_path):
    write(tmp_path / "a.h5", {"x": numbers(3, 2), "id": [7, 8, 9]})
    (table := tmp_path / "t.csv").write_text("id,kind\n9,hail\n8,flood\n7,hail\n")
    found = planned(tmp_path / "a.h5", table=str(table), on="id", classes="kind")
    assert_array_equal(column(found, "kind"), [1, 0, 1])


def test_mixing_is_offered_only_where_nothing_else_works(tmp_path, cli):
    groups = {f"d{n}/data": numbers(8, 9, dtype="u1") for n in range(3)}
    said = {f"d{n}/what": {"quantity": f"Q{n}", "offset": -10.0 * n} for n in range(3)}
    path = write(tmp_path / "a.h5", groups, said)
    with pytest.raises(SourceError, match="would mean different things"):
        planned(path)
    assert offered(cli, path) == [{"per": "file"}]
