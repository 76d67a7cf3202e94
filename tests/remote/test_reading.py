"""Datasets on nginx and SeaweedFS give what they give from a local folder."""

import gzip
import json
import multiprocessing
import pickle
import shutil
import subprocess
import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import scitfds
from scitfds import ScitfdsError, ScitfdsWarning
from scitfds.storage import remote_store
from scitfds.storage.locating import path_of
from scitfds.storage.stores import Ranges
from scripts.benchmarking import serving
from tests import builders
from tests.planning.helpers import write
from tests.remote import servers
from tests.remote.conftest import SIZES, build
from tests.support import ROOT, require, run_python


@pytest.fixture(scope="module")
def s3(root, tmp_path_factory):
    require("weed")
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as options:
        servers.upload(root / "data", options, "data")
        yield options


@pytest.fixture(params=["http", "s3"])
def where(request, web):
    if request.param == "http":
        return {"data_dir": f"{web.url}/data/"}
    return {"data_dir": "s3://bucket/data", "storage_options": request.getfixturevalue("s3")}


@pytest.mark.parametrize("name", SIZES)
def test_the_same_seed_gives_the_same_batches(where, same, name):
    same(name, **where, seed=3, origin=True)
    same(name, **where, split="train[1:]", shuffle=False, memory_budget=1 << 20)


def test_every_reader(where, same, root, cli):
    local = {"data_dir": root / "data"}
    same("small", **where, windows=scitfds.Windows(3, 1, 50, "id", 1), balance="label")
    options = {"batch_size": 7, "shuffle": True, "as_supervised": True}
    pairs = (scitfds.load("medium", **place, **options) for place in (where, local))
    np.testing.assert_equal(*(list(scitfds.as_numpy(some)) for some in pairs))
    source = pickle.loads(pickle.dumps(scitfds.data_source("medium", **where)))
    np.testing.assert_equal(source[17], scitfds.data_source("medium", **local)[17])
    assert scitfds.columns("medium", features=["id"], **where)["id"].tolist() == [*range(60)]
    found = scitfds.statistics("large", features=["x"], **where)["x"]
    assert found.mean == pytest.approx(np.random.default_rng(0).random(SIZES["large"], "f4").mean())
    flags = "--storage_options", json.dumps(where.get("storage_options", {}))
    flags += "--data_dir", where["data_dir"]
    done = cli("verify", "medium", *flags, "--manual_dir", root / "sources/medium")
    assert "every value matches" in done.out, done
    assert "29.5" in cli("stats", "medium", *flags).out
    with pytest.raises(ScitfdsError, match="no dataset 'absent' is built here"):
        scitfds.data_source("absent", **where)


def test_a_bucket_takes_its_keys_from_the_environment(s3, same, monkeypatch):
    for name, value in {**s3, "allow_http": "true"}.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    same("medium", "s3://bucket/data")
    if "s3" not in tf.io.gfile.get_registered_schemes():
        assert len(scitfds.load("medium", data_dir="s3://bucket/data", batch_size=6)) == 10
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-secret")
    with pytest.raises(ScitfdsError, match=r"s3://bucket/data/medium.*403") as caught:
        scitfds.data_source("medium", data_dir="s3://bucket/data")
    assert servers.KEY not in str(caught.value)


def test_https(root, same, tmp_path, monkeypatch):
    require("nginx")
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -days 2"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    settings = f"ssl_certificate {certificate}; ssl_certificate_key {key};"
    with serving.nginx(root, "ssl", settings) as port:
        url = f"https://127.0.0.1:{port}/data"
        with pytest.raises(ScitfdsError, match="certificate is not trusted"):
            same("medium", url, storage_options=servers.IMPATIENT)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        same("medium", url)


def test_the_bare_name_opens_without_a_listing(own, web):
    folder, url = own

    def count(name):
        return len(scitfds.data_source(name, data_dir=url))

    for day in range(4):
        write(folder / f"days/{day}.h5", {"x": np.ones((5, 2))})
        scitfds.convert(folder / "days", name="days", data_dir=folder / "data", append=True)
    assert [*map(count, ["days", "days:1.1.0", "days:1.*.*", f"{url}/days/1.2.0"])] == [
        20,
        10,
        20,
        15,
    ]
    listing = (folder / "data/days/scitfds_versions.json").rename(folder / "aside")
    assert count("days") == 20
    listing.rename(folder / "data/days/scitfds_versions.json")
    for version in ("1.0.0", "1.3.0"):
        shutil.rmtree(folder / "data/days" / version)
    assert count("days") == 15
    shutil.copytree(ROOT / "tests/stored/1_kinds", folder / "data", dirs_exist_ok=True)
    assert (count("series"), count("image_archive")) == (12, 4)
    web.fault = lambda _, path: 403 if "/." in path else None
    assert count("image_archive") == 4


def test_a_stock_dataset_has_no_offsets_and_opens(own, same):
    folder, url = own
    examples = {"train": [{"n": n} for n in range(30)]}
    builders.stock(folder / "data", {"n": np.int64}, examples, num_shards=3)
    same("stock_made", url, folder / "data")
    assert scitfds.statistics("stock_made", data_dir=url)["n"].mean == 14.5


def test_small_records_come_in_large_pieces(web, same):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        batches = same("small", f"{web.url}/data")
    assert len(web.fetched()) == 2
    assert len(list(batches)) == 24 and not web.fetched()
    tight = {"memory_budget": 1 << 20, "split": "train[:8000]"}
    with pytest.warns(ScitfdsWarning, match="block_size=512") as said:
        same("small", f"{web.url}/data", **tight, epochs=2)
    assert len(said) == 1 and web.fetched()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        same("small", f"{web.url}/data", **tight, block_size=512)
    assert len(web.fetched()) <= 40


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 900), st.integers(1, 99)), min_size=1))
def test_any_ranges_are_filled(root, nginx, wanted):
    files = [next(root.glob(f"data/{name}/1.0.0/*tfrecord*")) for name in ("small", "medium")]
    served = path_of(f"http://127.0.0.1:{nginx}")
    store = remote_store.RemoteStore([served / str(file.relative_to(root)) for file in files])
    numbers, offsets, sizes = np.array(wanted).T
    buffer = np.zeros(sizes.sum(), np.uint8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(remote_store, "REQUEST_BYTES", 64)
        patch.setattr(remote_store, "_GAP_BYTES", 8)
        store.fill(Ranges(numbers, offsets, sizes, sizes.cumsum() - sizes), buffer, sizes * 0)
    expected = [np.fromfile(files[file], np.uint8, size, offset=at) for file, at, size in wanted]
    assert buffer.tobytes() == b"".join(expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_go_on_reading(nginx):
    source = scitfds.data_source("large", data_dir=f"http://127.0.0.1:{nginx}/data")
    context = multiprocessing.get_context("fork")
    found = context.Queue()
    worker = context.Process(target=lambda: found.put(int(source[2]["id"])), daemon=True)
    assert source[0]["id"] == 0
    worker.start()
    assert found.get(timeout=60) == 2 and source[1]["id"] == 1


def test_the_graph_engine_is_kept_for_buckets_that_tensorflow_reads(web, monkeypatch):
    opened = []

    def find(name, data_dir, _):
        opened.append(type(path_of(data_dir, {"skip_signature": True})).__name__)
        raise LookupError  # before anything is asked of a server

    monkeypatch.setattr("scitfds.loading.splits.mixture.folder_of", find)
    monkeypatch.setattr(tf.io.gfile, "get_registered_schemes", lambda: ["gs"])
    for options in {}, {"windows": scitfds.Windows()}, {"cache_dir": "x"}, {"engine": "indexed"}:
        with pytest.raises(LookupError):
            scitfds.load("any", data_dir="gs://bucket/data", batch_size=1, **options)
    assert opened == ["PosixGPath", *["RemotePath"] * 3]
    monkeypatch.undo()
    with pytest.raises(ScitfdsError, match="engine='indexed'"):
        scitfds.load("small", data_dir=f"{web.url}/data", batch_size=1, engine="graph")


def test_local_paths_import_no_obstore(tmp_path):
    build(tmp_path, "rows", 5, 2)
    script = f"""
import sys, scitfds
where = dict(data_dir={str(tmp_path / "data")!r}, cache_dir={str(tmp_path / "cache")!r})
print(len(list(scitfds.batches("rows", batch_size=1, **where))), "obstore" in sys.modules)
"""
    assert run_python("-c", script).out.split() == ["5", "False"]


@pytest.mark.parametrize("prefix", ["run#1", "what?", "50%", "a%20b c/é+&=;"])
def test_any_character_may_be_in_a_prefix(s3, root, same, prefix):
    servers.upload(root / "data/medium", s3, f"{prefix}/medium")
    same("medium", f"s3://bucket/{prefix}/", storage_options=s3)
    assert len(scitfds.data_source(f"s3://bucket/{prefix}/medium/1.0.0", storage_options=s3)) == 60
    with pytest.raises(ScitfdsError) as caught:
        scitfds.data_source("absent", data_dir=f"s3://bucket/{prefix}", storage_options=s3)
    assert str(caught.value).startswith(f"s3://bucket/{prefix}: ") and "medium" in str(caught.value)


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_the_other_clouds_ask_for_the_right_keys(own, web, same, scheme):
    """nginx stands in for them: a public object is a plain GET of /BUCKET/KEY."""
    folder, _ = own
    build(folder / "a#b?c%41", "rows", 6, 3)
    options = {"gs": {"base_url": web.url}, "az": {"endpoint": web.url, "account_name": "dummy"}}
    url, local = f"{scheme}://{folder.name}/a#b?c%41/data", folder / "a#b?c%41/data"
    same("rows:1.0.0", url, local, storage_options={**options[scheme], "skip_signature": True})


def test_a_bucket_with_gzipped_descriptions(s3, root, same):
    servers.upload(root / "data/medium", s3, "zipped/medium")
    for path in root.glob("data/medium/*/*.json"):
        key, content = f"zipped/{path.relative_to(root / 'data')}", gzip.compress(path.read_bytes())
        servers.bucket(s3).put(key, content, attributes={"Content-Encoding": "gzip"})
    same("medium", "s3://bucket/zipped", storage_options=s3, origin=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_reads_a_bucket(s3):
    keys = {name: s3[name] for name in ("access_key_id", "secret_access_key")}
    provided = {name: s3[name] for name in s3.keys() - keys}
    provided["credential_provider"] = lambda: {**keys, "token": None, "expires_at": None}
    context = multiprocessing.get_context("fork")
    found = context.Queue()

    def work(source):
        with pytest.raises(ScitfdsError, match="no dataset"):
            scitfds.data_source("absent", data_dir="s3://bucket/data", storage_options=s3)
        found.put(int(source[2]["id"]))

    for options in s3 | {"retry_config": servers.IMPATIENT["retry_config"]}, provided:
        source = scitfds.data_source("large", data_dir="s3://bucket/data", storage_options=options)
        context.Process(target=work, args=[source], daemon=True).start()
        assert found.get(timeout=60) == 2
