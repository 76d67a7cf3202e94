"""Which commands `inspect` shows, and in what order."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import scitfds
from scitfds.errors import SourceError
from tests.planning.helpers import numbers, planned, texts, write
from tests.planning.offered import offered, opened


def test_a_reading_that_drops_most_goes_if_another_has_its_arrays(tmp_path, cli):
    arrays = {"hits": numbers(900, 4), "n_hits": np.full(300, 3), "energy": numbers(300)}
    shown = offered(cli, write(tmp_path / "a.h5", arrays))
    assert shown[0] == {"ragged": [["/hits", "/n_hits", "counts"]]}
    assert [one["rows_of"] for one in shown if "rows_of" in one] == ["/hits"]
    del arrays["n_hits"]
    shown = offered(cli, write(tmp_path / "b.h5", arrays | {"energy": numbers(300, dtype="f8")}))
    assert [one["rows_of"] for one in shown if "rows_of" in one][-1] == "/energy"


@pytest.mark.parametrize("odd", [texts("a", "b"), numbers(2, 1, dtype="i8"), None])
@pytest.mark.parametrize("layout", ["groups", "files", "rows"])
def test_the_rest_is_offered_without_an_odd_array(layout, odd, tmp_path, cli):
    x, per = numbers(5, 2, 3, 3), ["--per", "file"] if layout == "files" else []
    groups, top = {}, "runs" if odd is None else "data"
    for n in range(5):
        own = {"x": x[n], "data": odd if n == 3 else np.arange(2), "w": numbers(2)}
        own = {name: values for name, values in own.items() if values is not None}
        if layout == "groups":
            groups |= {f"{top}/e{n}/{name}": values for name, values in own.items()}
            write(tmp_path / "in" / "a.h5", groups)
        else:
            write(tmp_path / "in" / f"{n}.h5", own)
    options = offered(cli, tmp_path / "in", *per)[0]
    rest = opened(tmp_path / "in", **options)
    assert "w" in rest and "data" not in rest
    assert_array_equal(np.reshape(rest["x"], x.shape), x)


def test_a_column_of_another_type_but_not_another_table(tmp_path, cli):
    for n, note in enumerate([[1, 2], ["a", "b"]]):
        pd.DataFrame({"v": [n, n], "note": note}).to_parquet(tmp_path / f"part{n}.parquet")
    assert opened(tmp_path, **offered(cli, tmp_path)[0]) == {"v": [0, 0, 1, 1]}
    pd.DataFrame({"v": [5], "p": [1], "q": [2]}).to_parquet(tmp_path / "part2.parquet")
    assert not any("skip" in one for one in offered(cli, tmp_path))


def test_the_fault_is_kept_where_nothing_else_is_left(tmp_path):
    path = write(tmp_path / "a.h5", {"e0/x": numbers(3), "e1/x": numbers(3, dtype="i8")})
    with pytest.raises(SourceError, match=r"the schemas differ.*with --skip\.$"):
        planned(path)


@pytest.mark.parametrize(("bands", "tile"), [(3, [32, 32]), (40, {"y": 32, "x": 32})])
def test_tiles_of_a_scene(bands, tile, tmp_path, cli):
    scene = xr.Dataset({"image": (("band", "y", "x"), numbers(bands, 128, 160, dtype="u1"))})
    scene.to_netcdf(path := tmp_path / "a.nc")
    assert "'band' holds its channels" in cli("inspect", path).out
    assert offered(cli, path)[:2] == [{"per": "file", "tile": tile}, {"per": "file"}]


def test_the_last_year_to_test_on(tmp_path, cli):
    days = np.arange("2019-12-20", "2021-01-11", dtype="M8[D]").astype("M8[ns]")
    maps = xr.Dataset({"u": (("time", "x"), numbers(len(days), 2))}, {"time": days})
    maps.to_netcdf(path := tmp_path / "a.nc")
    (options,) = (one for one in offered(cli, path) if "split_at" in one)
    assert planned(path, **options).counts == {"train": 378, "test": 10}


@pytest.mark.parametrize(
    "flags", ["--tile 8 8", "--tile 8x8 --overlap 2", "--per file --skip y", "--ragged x y counts"]
)
def test_sources_may_follow_a_flag_of_several_words(flags, tmp_path, cli):
    paths = [write(tmp_path / f"{n}.h5", {"x": numbers(20, 20), "y": [5, 15]}) for n in range(2)]
    before, after = cli("inspect", *paths, *flags.split()), cli("inspect", *flags.split(), *paths)
    assert after.code == 0 and after.out == before.out


@pytest.mark.parametrize(
    ("shapes", "first"),
    [([(2, 2)] * 2, "file"), ([(8, 6, 3)] * 3, "file"), ([(500, 4)] * 2, "row")],
)
def test_a_folder_of_2d_arrays_is_asked_about_at_every_size(shapes, first, tmp_path, cli):
    for n, shape in enumerate(shapes):
        np.save(tmp_path / f"{n}.npy", numbers(*shape, dtype="u1"))
    with pytest.raises(SourceError, match="may be one frame in each file, or a table"):
        scitfds.open(tmp_path)
    assert offered(cli, tmp_path)[0] == {"per": first}
    assert planned(tmp_path, per="row").counts == {"train": sum(shape[0] for shape in shapes)}


@pytest.mark.parametrize(
    "files",
    [
        {"a": {"x": numbers(8, 8)}, "b": {"x": numbers(5, 8)}},
        {name: {"x": numbers(8, 8), "y": np.arange(8)} for name in "ab"},
        {name: {"x": numbers(8, 8)} for name in ("train", "test")},
    ],
)
def test_parts_of_a_table_are_not_asked_about(files, tmp_path):
    for name, arrays in files.items():
        write(tmp_path / f"{name}.h5", arrays)
    assert planned(tmp_path).fields["x",].shape == (8,)


def test_rows_that_were_taken_unasked_are_appended_to_and_verified(tmp_path, cli, monkeypatch):
    options = {"name": "old", "data_dir": tmp_path / "data"}
    for n in range(3):
        write(tmp_path / "in" / f"{n}.h5", {"x": numbers(8, 8, seed=n)})
        with monkeypatch.context() as patch:
            if n < 2:  # as an earlier release did
                patch.setattr("scitfds.planning.propose.rows.check_not_frames", lambda *_: None)
            builder = n and scitfds.convert(tmp_path / "in", append=n == 2, **options)
    assert builder.info.splits["train"].num_examples == 24
    done = cli("verify", "old", "--data_dir", tmp_path / "data", "--manual_dir", tmp_path / "in")
    assert "every value matches" in done.out, done.err
