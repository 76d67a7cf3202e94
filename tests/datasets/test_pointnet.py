import os
import pickle
import shutil
import zipfile

import h5py
import numpy as np
import pytest
import tensorflow_datasets as tfds

from scitfds import ScitfdsError, ScitfdsWarning
from scitfds.datasets.pointnet.archive import locate
from scitfds.tf import registry
from tests.datasets.helpers import build, notes, refusal, shards, write_h5, write_s3dis, zip_folder
from tests.support import assert_same_bits, stock_examples

pytestmark = pytest.mark.filterwarnings("ignore:.*known checksum")


def assert_rooms(builder, truth, test_area):
    for split in ("train", "test"):
        stored = {row["room"].decode(): row for row in stock_examples(builder.data_dir, split)}
        wanted = [r for r in truth if r[2].startswith(f"Area_{test_area}") == (split == "test")]
        assert sorted(stored) == sorted(room for _, _, room in wanted)
        for points, label, room in wanted:
            assert_same_bits(stored[room]["points"], points)
            assert_same_bits(stored[room]["label"], label)


def test_rooms_follow_the_list_across_files_and_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 500_000)
    areas = [1, 5, 1, 5, 5, 6, 2, 5, 3, 3, 4, 5, 5, 6, 6, 6, 1]
    folder, truth = write_s3dis(tmp_path, [7] + [1] * 10, areas)
    builder = build("s3dis", folder, tmp_path / "a", test_area=5)
    assert_rooms(builder, truth, 5)
    assert builder.info.metadata["columns"]["points"][3:6] == ["r", "g", "b"]
    assert builder.info.metadata["class_names"]["label"][::12] == ["ceiling", "clutter"]
    assert not builder.info.metadata["synthetic"]
    # Without the list, ply_data_all_10 must still come after ply_data_all_2.
    (folder / "all_files.txt").unlink()
    assert shards(build("s3dis", folder, tmp_path / "b", test_area=5)) == shards(builder)
    assert_rooms(build("s3dis", folder, tmp_path / "c", test_area=5, plain=True), truth, 5)


def test_the_list_decides_the_order_however_it_is_written(tmp_path, capsys):
    folder, truth = write_s3dis(tmp_path, (1, 1, 1), (1, 6, 2))
    listed = b"\xef\xbb\xbfply_data_all_1.h5 \r\nC:\\data\\ply_data_all_0.h5\r\n\r\n"
    (folder / "all_files.txt").write_bytes(listed)
    (folder / "room_filelist.txt").write_bytes(b"Area_6_office_1\r\nArea_1_office_0\r\n\r\n\n")
    builder = build("s3dis", tmp_path, tmp_path / "data")
    assert_rooms(builder, truth[:2], 6)
    assert notes(builder)["unlisted_files"] == ["ply_data_all_2.h5"]
    assert "ply_data_all_2.h5" in capsys.readouterr().err


def test_every_way_to_point_at_the_data_gives_the_same_shards(tmp_path):
    folder, _ = write_s3dis(tmp_path / "parent")
    official = zip_folder(folder, tmp_path / "zips" / f"{folder.name}.zip", zipfile.ZIP_DEFLATED)
    renamed = zip_folder(folder, tmp_path / "other" / "copy (1).zip")
    places = [folder, folder.parent, official, official.parent, renamed.parent]
    first, *others = (build("s3dis", p, tmp_path / f"data{n}") for n, p in enumerate(places))
    assert all(shards(other) == shards(first) for other in others)
    assert not list(tmp_path.glob("data*/**/*.h5"))
    assert os.listdir(official.parent) == [official.name]


def test_a_changed_zip_is_noticed(tmp_path):
    archive = zip_folder(write_s3dis(tmp_path)[0], tmp_path / "zips" / "a.zip")
    build("s3dis", archive, tmp_path / "data")
    build("s3dis", archive, tmp_path / "data")
    zip_folder(write_s3dis(tmp_path, (2, 1), (1, 6, 6))[0], archive)
    with pytest.raises(ScitfdsError, match=r"a\.zip has changed"):
        build("s3dis", archive, tmp_path / "data")


def test_member_paths_never_reach_the_disk(tmp_path):
    folder, truth = write_s3dis(tmp_path / "source")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in folder.iterdir():
            archive.writestr(f"../{file.name}", file.read_bytes())
            archive.writestr(f"__MACOSX/{file.name}", b"litter")
    shutil.rmtree(folder)
    assert_rooms(build("s3dis", tmp_path / "a.zip", tmp_path / "data"), truth, 6)
    assert not list(tmp_path.rglob("*.h5"))


def test_wider_types_are_kept_only_if_every_value_fits(tmp_path):
    folder, truth = write_s3dis(tmp_path, (2,), (1, 6))
    data, label = (np.stack(column) for column in list(zip(*truth, strict=True))[:2])
    write_h5(folder / "ply_data_all_0.h5", data=data.astype(">f8"), label=label.astype("i8"))
    assert_rooms(build("s3dis", folder, tmp_path / "a"), truth, 6)
    write_h5(folder / "ply_data_all_0.h5", data=data.astype("f8") / 3, label=label)
    message = refusal("s3dis", folder, tmp_path / "b")
    assert "ply_data_all_0.h5" in message and "does not fit float32" in message


POINTS, LABELS = np.zeros((2, 4096, 9), "f4"), np.zeros((2, 4096), "i2")
LAST = "ply_data_all_1.h5"


def arrays(**given):
    return lambda folder: write_h5(folder / LAST, **given)


def text(name, content):
    return lambda folder: (folder / name).write_text(content)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("spoil", "file", "cause"),
    [
        (lambda folder: os.truncate(folder / LAST, 9000), LAST, "truncated"),
        (text(LAST, "<html>"), LAST, "not an HDF5 file"),
        (arrays(data=POINTS), LAST, "no array 'label'"),
        (arrays(data=POINTS[..., :6], label=LABELS), LAST, "shape (2, 4096, 6)"),
        (arrays(data=POINTS.astype("S1"), label=LABELS), LAST, "not float"),
        (arrays(data=POINTS, label=LABELS.astype("f4")), LAST, "not integer"),
        (arrays(data=POINTS, label=LABELS[:1]), LAST, "'data' has 2 rows, but 'label' has 1"),
        (arrays(data=POINTS, label=LABELS + [[0], [13]]), LAST, "13 in row 1, out of range"),  # noqa: RUF005
        (arrays(data=POINTS, label=LABELS - 1), LAST, "-1 in row 0, out of range"),
        (lambda folder: (folder / LAST).unlink(), "all_files.txt", f"lists {LAST}"),
        (text("all_files.txt", f"{LAST}\n{LAST}"), LAST, "listed twice"),
        (text("room_filelist.txt", "Area_1_a\n" * 5), "room_filelist.txt", "5 lines"),
        (text("room_filelist.txt", "Area_1_a\nhall\n" * 2), "room_filelist.txt", "line 2"),
        (lambda f: (f / "room_filelist.txt").unlink(), "room_filelist.txt", "missing"),
    ],
)
def test_bad_input_is_refused_before_any_row_is_read(tmp_path, capsys, spoil, file, cause, zipped):
    source, _ = write_s3dis(tmp_path / "source")
    spoil(source)
    source = zip_folder(source, tmp_path / "a.zip") if zipped else source
    message = refusal("s3dis", source, tmp_path / "data")
    assert message.startswith(str(source)) and f"{file}: " in message and cause in message
    assert "Reading" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-200], "truncated"),
        (lambda data: b"<html>Gone</html>", "web page"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "ply_data_all_0.h5"),
    ],
)
def test_a_damaged_zip_is_refused(tmp_path, spoil, cause):
    folder, _ = write_s3dis(tmp_path)
    archive = zip_folder(folder, tmp_path / "zips" / f"{folder.name}.zip")
    archive.write_bytes(spoil(archive.read_bytes()))
    message = refusal("s3dis", archive.parent, tmp_path / "data")
    assert message.startswith(str(archive)) and cause in message


@pytest.mark.parametrize("name", ["s3dis", "modelnet40", "shapenet_part"])
def test_no_data_says_where_to_get_it(tmp_path, cli, name):
    outcome = cli("build", name, "--manual_dir", tmp_path, "--data_dir", tmp_path / "data")
    assert outcome.code == 1 and outcome.err.count("\n") == 1
    assert f"scitfds sample {name}" in outcome.err and "https://shapenet" in outcome.err


@pytest.mark.parametrize("area", [0, 7, "5", True])
def test_the_test_area_is_checked(tmp_path, area):
    assert "1 to 6" in refusal("s3dis", tmp_path, tmp_path / "data", test_area=area)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """All three in one folder, as in TFDS's own manual folder."""
    root = tmp_path_factory.mktemp("samples")
    for name in ("s3dis", "modelnet40", "shapenet_part"):
        registry.sample_writer(name)(root, count=12)
    return root


@pytest.mark.filterwarnings("error::scitfds.ScitfdsWarning")
@pytest.mark.parametrize(
    ("name", "folder", "keys", "files"),
    [
        ("modelnet40", "modelnet40_ply_hdf5_2048", {"normals": "normal"}, ["train", "test"]),
        ("shapenet_part", "hdf5_data", {"part": "pid"}, ["train", "val", "test"]),
    ],
)
def test_shapes_equal_their_files(tmp_path, samples, name, folder, keys, files):
    builder = build(name, samples, tmp_path / "data")
    assert builder.info.metadata["synthetic"] and len(builder.info.splits) == len(files)
    for stem in files:
        split = "validation" if stem == "val" else stem
        stored = {row["points"].tobytes(): row for row in stock_examples(builder.data_dir, split)}
        with h5py.File(samples / folder / f"ply_data_{stem}0.h5") as file:
            assert len(stored) == len(file["data"])
            for number, points in enumerate(file["data"]):
                row = stored[points.tobytes()]
                assert row["label"] == file["label"][number, 0]
                for feature, key in keys.items():
                    assert_same_bits(row[feature], file[key][number])
    archive = zip_folder(samples / folder, tmp_path / "zips" / builder.ARCHIVE.zip_name)
    assert shards(build(name, archive.parent, tmp_path / "zipped")) == shards(builder)
    assert pickle.loads(pickle.dumps(builder))._shared == builder._shared


def test_class_and_part_names(tmp_path, samples):
    assert build("modelnet40", samples, tmp_path).info.features["label"].names[39] == "xbox"
    info = build("shapenet_part", samples, tmp_path).info
    parts, owned = info.metadata["class_names"]["part"], info.metadata["attributes"]
    firsts = [owned["parts_of_class"][name][0] for name in info.features["label"].names]
    assert firsts == [0, 4, 6, 8, 12, 16, 19, 22, 24, 28, 30, 36, 38, 41, 44, 47]
    assert (len(parts), parts[12], parts[49]) == (50, "chair_0", "table_2")


@pytest.mark.filterwarnings("error::scitfds.ScitfdsWarning")
def test_the_s3dis_sample_loads_as_supervised(tmp_path, samples):
    builder = build("s3dis", samples, tmp_path)
    data = tfds.load("s3dis", split="test", data_dir=tmp_path, as_supervised=True)
    assert [(p.shape, c.shape) for p, c in data] == [((4096, 9), (4096,))] * 2
    assert builder.info.metadata["synthetic"] and not notes(builder)


def test_one_archive_is_not_taken_for_another(tmp_path, samples):
    shutil.copytree(samples / "hdf5_data", tmp_path / "a" / "hdf5_data")
    assert locate(tmp_path, registry.packaged_builder("modelnet40").ARCHIVE) is None
    shutil.copytree(samples / "hdf5_data", tmp_path / "b" / "hdf5_data")
    assert "several copies" in refusal("shapenet_part", tmp_path, tmp_path / "data")


def test_a_subset_keeps_its_own_class_names_and_is_marked(tmp_path, capsys):
    points = np.zeros((2, 2048, 3), "f4")
    write_h5(tmp_path / "ply_data_train0.h5", data=points, label=[1, 0])
    (tmp_path / "shape_names.txt").write_text("sofa\nbed\n")
    with pytest.warns(ScitfdsWarning, match=r"ply_data_train0\.h5 differs"):
        builder = build("modelnet40", tmp_path, tmp_path / "a")
    assert notes(builder)["checksum_mismatches"] == ["ply_data_train0.h5"]
    assert builder.info.features["label"].names == ["sofa", "bed"]
    assert "'normals' is left out" in capsys.readouterr().err
    write_h5(tmp_path / "ply_data_test0.h5", data=points, label=[1, 0], normal=points)
    assert "train0.h5: no array 'normal'" in refusal("modelnet40", tmp_path, tmp_path / "b")


def test_a_modelnet_file_that_others_wrote(tmp_path, corpus):
    path = shutil.copy(
        corpus / "pointcloud/modelnet40_fake_test0.h5", tmp_path / "ply_data_test0.h5"
    )
    stored = stock_examples(build("modelnet40", tmp_path, tmp_path / "data").data_dir, "test")
    with h5py.File(path) as file:
        wanted = zip(map(np.ndarray.tobytes, file["data"]), file["label"][:, 0], strict=True)
        assert sorted((r["points"].tobytes(), r["label"]) for r in stored) == sorted(wanted)
