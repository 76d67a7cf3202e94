import types

import h5py
import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

from scitfds.catalog import sampling
from scitfds.catalog import site as pages
from scitfds.cli.main import main
from tests.planning.helpers import write

# The dataset that each page is of.
STEMS = {name: name for name in ("array_record", "days", "odd", "stock", "wide")}
STEMS |= {"index-1.0.0": "index", "s3dis-five": "s3dis/five"}
ODD_NAME = "<img src=x onerror=alert(1)> *a* | $\\frac$ `b` [c](d) {{ 7 }}"
ODD_TEXT = '</script><b>bold</b> <!-- & "quotes"\n# heading'


class Stock(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    name = "stock"
    VERSION = tfds.core.Version("2.0.0")

    def _info(self):
        kinds = tfds.features
        features = {
            "image": kinds.Image(shape=(None, None, 3)),
            "label": kinds.ClassLabel(names=["cat", "dog", "emu"]),
            "number": np.int64,
            "boxes": kinds.Sequence({"area": np.float32}),
            "nested": kinds.Sequence(kinds.Sequence(np.int32)),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=kinds.FeaturesDict(features),
            description=f"Made by stock TFDS. {ODD_TEXT}",
            homepage="javascript:alert(1)",
            citation="@misc{test,\n```\n<i>}",
            license="Only for tests.",
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for n in range(40):
            example = {"image": np.full((9, 12 + n, 3), n, np.uint8), "label": int(n < 10)}
            yield n, {**example, "number": n, "boxes": [{"area": 1}] * (n % 3), "nested": [[n], []]}


def run(*words):
    assert main([str(word) for word in words]) == 0


@pytest.fixture(scope="package", autouse=True)
def stopped_clock():
    """Or a busy machine would take smaller samples."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "time", types.SimpleNamespace(monotonic=lambda: 1.0))
        yield


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    work = tmp_path_factory.mktemp("it's a $folder")
    data, rng = work / "data", np.random.default_rng(0)
    with h5py.File(work / "odd.h5", "w") as file:
        file[ODD_NAME] = rng.normal(size=50)
        file[ODD_NAME].attrs["units"] = "<u>m</u>"
        file["note"] = np.array([ODD_TEXT, "plain"] * 25, object)
        file["wave"] = rng.normal(size=50) + 1j
        file.attrs["history"] = ODD_TEXT
    (work / "table.csv").write_text("id;x\n" + "".join(f"{n};{n / 2}\n" for n in range(20)))
    where = ("--data_dir", data)
    run("convert", work / "odd.h5", "--name", "odd", "--splits", "train=0.8", "test=0.2", *where)
    run("convert", work / "table.csv", "--name", "index", "--text_columns", "id", *where)
    array_record = ("--file_format", "array_record", "--keep_order")
    run("convert", work / "table.csv", "--name", "array_record", *array_record, *where)
    wide = {f"beam_position_monitor_{n}": rng.normal(size=30) for n in range(295)}
    wide |= {"start": pd.date_range("2020", periods=30, freq="7min"), "charge": [*[0.0] * 29, 9]}
    wide |= {"end": pd.date_range("2021", periods=30, freq="3ms")}
    wide |= {"species": ["Adelie", "Chinstrap"] * 15, "kind": pd.Categorical(["", "b", "b"] * 10)}
    pd.DataFrame(wide).to_parquet(work / "wide.parquet")
    run("convert", work / "wide.parquet", "--name", "wide", *where)
    for day in range(3):
        write(work / f"days/day_{day}.h5", {"id": 2**62 + np.arange(5) + 5 * day, "x": np.ones(5)})
        run("convert", work / "days", "--name", "days", "--append", *where)
    run("sample", "s3dis", "--out", work / "rooms", "--count", 12)
    config = ("--config", '{"name": "five", "test_area": 5}', "--num_shards", 2)
    run("build", "s3dis", "--manual_dir", work / "rooms", *config, *where)
    shards = tfds.download.DownloadConfig(num_shards=4, try_download_gcs=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.DatasetInfo, "initialize_from_bucket", lambda _: None)
        Stock(data_dir=data).download_and_prepare(download_config=shards)
    return data


@pytest.fixture(scope="package")
def site(data_dir, tmp_path_factory):
    """Both formats, in one folder. Each dataset is read and drawn only for the first."""
    out, entries, describe = tmp_path_factory.mktemp("site"), {}, pages.describe

    def once(stored, *others, **options):
        if stored.folder not in entries:
            entries[stored.folder] = describe(stored, *others, **options)
        return entries[stored.folder]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "describe", once)
        for format in ("html", "markdown"):
            run("catalog", "--data_dir", data_dir, "--out", out, "--format", format)
    return out
