"""One test for each private TFDS name that we lean on, so that an upgrade shows what broke."""

import hashlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds.tf import tfds_private as private
from scitfds.tf import tuned
from tests import builders

FEATURES, EXAMPLES = {"n": np.int64}, {"train": [{"n": n} for n in range(6)]}


@pytest.fixture
def built(tmp_path):
    return builders.stock(tmp_path, FEATURES, EXAMPLES)


def test_every_function_has_a_test():
    names = [name for name, value in vars(private).items() if inspect.isfunction(value)]
    assert [name for name in names if name[0] != "_" and f"test_{name}" not in globals()] == []


def test_add_provider():
    assert tfds.builder_cls("cosmo_universe").name == "cosmo_universe"


def test_skip_registration():
    for _ in range(2):
        with private.skip_registration():
            twice = type("Twice", (builders.Series,), {})
    assert twice.name == "twice"


def test_wrap_reading_from_files(built, monkeypatch):
    monkeypatch.setattr(tuned, "as_dataset", lambda builder, stock, **given: stock(**given).take(2))
    assert len(list(tfds.builder_from_directory(built.data_dir).as_dataset("train"))) == 2


def test_data_dirs():
    assert private.data_dirs("~/x") == [str(Path.home() / "x")]
    assert "scitfds-tests-" in private.data_dirs(None)[0]


def test_example_proto():
    record = tfds.features.FeaturesDict(FEATURES).serialize_example({"n": 3})
    assert private.example_proto().FromString(record).features.feature["n"].int64_list.value == [3]


def test_constructor_arguments(built, tmp_path):
    assert private.constructor_arguments(built) == {
        "data_dir": str(tmp_path),
        "config": None,
        "version": None,
    }


def test_download_manager(built, tmp_path):
    manager = private.download_manager(built, tmp_path / "d", tfds.download.DownloadConfig())
    assert (manager.downloaded_size, (tmp_path / "d").exists()) == (0, False)
    assert not manager.register_checksums
    assert (tmp_path / "d").exists()


def test_manual_dir(tmp_path):
    manager = tfds.download.DownloadManager(download_dir=tmp_path, manual_dir=tmp_path / "absent")
    assert private.manual_dir(manager) == tmp_path / "absent"


def test_set_checksums_path(tmp_path):
    (tmp_path / "x.tsv").write_text(f"http://127.0.0.1/x\t1\t{'0' * 64}\tx\n")
    cls = type("Checked", (builders.Series,), {}, skip_registration=True)
    private.set_checksums_path(cls, tmp_path / "x.tsv")
    assert list(cls.url_infos) == ["http://127.0.0.1/x"]


def test_checksums_path():
    assert private.checksums_path(tfds.builder_cls("modelnet40")).name == "modelnet40.tsv"


def test_save_default_config(tmp_path):
    private.save_default_config(tfds.builder("cosmo_universe", data_dir=tmp_path))
    assert '"default"' in (tmp_path / "cosmo_universe/.config/metadata.json").read_text()


def test_set_features(built):
    private.set_features(built.info, features := tfds.features.FeaturesDict({}))
    assert built.info.features is features


def test_set_metadata(built):
    private.set_metadata(built.info, tfds.core.MetadataDict(a=1))
    assert built.info.metadata == {"a": 1}


def test_set_supervised_keys(built):
    private.set_supervised_keys(built.info, ({"a": "n"}, "n"))
    assert built.info.supervised_keys == ({"a": "n"}, "n")


def test_has_class_names():
    assert private.has_class_names(tfds.features.ClassLabel(names=["0"]))
    assert not private.has_class_names(tfds.features.ClassLabel(num_classes=1))


def test_names_file_stem(tmp_path):
    tfds.features.FeaturesDict({"a": {"b/c": tfds.features.ClassLabel(names=["x"])}}).save_config(
        tmp_path
    )
    assert (tmp_path / f"{private.names_file_stem(['a', 'b/c'])}.labels.txt").exists()


def test_key_hasher(built):
    assert private.key_hasher("a")(1) == int(hashlib.md5(b"a1").hexdigest(), 16)
    expected = sorted(range(6), key=lambda n: private.key_hasher("train")(f"key {n}"))
    assert [int(example["n"]) for example in built.as_dataset("train")] == expected


def test_with_honoured_shard_size():
    config = private.with_honoured_shard_size(tfds.download.DownloadConfig(max_shard_size=1000))
    assert config.get_shard_config().get_number_shards(8400, 100) == 10


def test_shard_ends():
    assert private.shard_ends(tfds.download.DownloadConfig(), 9, 9 << 24) == [4, 9]


def test_filename_template(built):
    names = private.filename_template(built, "train").sharded_filenames(1)
    assert names == built.info.splits["train"].filenames


def test_write_records(built, tmp_path):
    private.write_records(built, tmp_path / "x", [(0, b"a"), (1, b"b")])
    assert list(tf.data.TFRecordDataset(str(tmp_path / "x"))) == [b"a", b"b"]


def test_generate_splits(built, tmp_path):
    (info,) = private.generate_splits(built, tmp_path, tfds.download.DownloadConfig())
    assert (tmp_path / info.filenames[0]).exists()
    assert re.search(r"1\.0\.0$", built.data_dir)


def test_progress_bars(capsys):
    with private.progress_bars(shown=False):
        list(tfds.core.utils.tqdm(range(3), desc="hidden"))
    list(tfds.core.utils.tqdm(range(3), desc="shown"))
    printed = capsys.readouterr().err
    assert "shown" in printed
    assert "hidden" not in printed


def test_as_proto():
    example = private.as_proto(tfds.features.FeaturesDict(FEATURES), {"n": 3})
    assert example.features.feature["n"].int64_list.value == [3]


def test_no_read_buffer(built):
    config = tfds.ReadConfig(override_buffer_size=private.no_read_buffer())
    assert config.override_buffer_size == 0
    assert len(list(built.as_dataset("train", read_config=config))) == 6


def test_read_records(built):
    pieces = built.info.splits["train[2:]"].file_instructions
    records = private.read_records(
        pieces, tfds.ReadConfig(), shuffle_files=False, disable_shuffling=False
    )
    assert len(list(records)) == 4


def test_replaced(built):
    with private.replaced(built, "name", "other"):
        assert built.name == "other"
    assert built.name == "stock_made"


def test_fetching_with():
    from tensorflow_datasets.core.download import downloader

    stock = downloader._open_url
    with private.fetching_with("http://localhost/a.zip", lambda verify: ("ours", verify)):
        assert downloader._open_url("http://localhost/a.zip", verify=True) == ("ours", True)
        assert hasattr(downloader._open_url("http://localhost/b.zip"), "__enter__")
    assert downloader._open_url is stock
    assert "_open_url(url, verify=verify)" in inspect.getsource(downloader._Downloader)


def test_spare_from_deletion(built, tmp_path):
    from tensorflow_datasets.scripts.cli import build

    options = {"overwrite": True, "fail_if_exists": False, "data_dir": tmp_path}
    ours = builders.prepare(builders.Series(data_dir=tmp_path), builders.write_series(tmp_path))
    assert build._make_builder(type(ours), **options).is_prepared()
    assert not build._make_builder(type(built), **options).is_prepared()


def test_set_version(built, tmp_path):
    private.set_version(built, tfds.core.Version("1.1.0"))
    assert (str(built.version), built.data_path) == ("1.1.0", tmp_path / "stock_made/1.1.0")
