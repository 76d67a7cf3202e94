"""`az://` against Azurite, which `npm install --global azurite` provides."""

import base64
import shutil

import pytest

import scitfds
from scitfds import ScitfdsError
from tests.remote import servers

pytestmark = pytest.mark.skipif(not shutil.which("azurite-blob"), reason="Azurite is not installed")
URL = "az://bucket/data"


@pytest.fixture(scope="module")
def azure(root):
    with servers.azurite() as options:
        servers.upload(root / "data", options, "data")
        yield options


@pytest.mark.parametrize("name", ["medium", "large"])
def test_a_key_or_a_signature_gives_the_same_batches(azure, same, name):
    same(name, URL, storage_options=azure, origin=True)
    signature = servers.azurite_sas("r")
    place = {key: azure[key] for key in ("endpoint", "account_name")}
    same(name, URL, storage_options={**place, "sas_key": signature})
    same(name, f"{azure['endpoint']}/bucket/data?{signature}")


def test_the_key_comes_from_the_environment(azure, same, monkeypatch):
    for name, value in azure.items():
        monkeypatch.setenv(f"AZURE_STORAGE_{name.upper()}", value)
    monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
    same("medium", URL)


def test_a_cache_spares_the_second_fetch(azure, same, tmp_path):
    port = int(azure["endpoint"].split("/")[2].partition(":")[2])
    with servers.Proxy(port) as proxy:
        options = {**azure, "endpoint": f"{proxy.url}/{servers.AZURITE_ACCOUNT}"}
        same("medium", URL, storage_options=options, cache_dir=tmp_path)
        assert proxy.fetched()
        same("medium", URL, storage_options=options, cache_dir=tmp_path)
        assert not proxy.fetched()


def test_a_missing_blob_is_named(azure, root):
    servers.upload(root / "data/medium", azure, "cut/medium")
    (shard,) = (path.relative_to(root / "data") for path in root.glob("data/medium/*/*.tfrecord-*"))
    servers.bucket(azure).delete(f"cut/{shard}")
    with pytest.raises(ScitfdsError, match=f"az://bucket/cut/{shard}: the shard is missing"):
        scitfds.data_source("medium", data_dir="az://bucket/cut", storage_options=azure)[0]
    with pytest.raises(ScitfdsError, match=r"no dataset 'absent' is built here \(it has: large"):
        scitfds.data_source("absent", data_dir=URL, storage_options=azure)


def test_a_wrong_key_is_refused_and_not_shown(azure):
    key = base64.b64encode(b"another key").decode()
    with pytest.raises(ScitfdsError, match=rf"{URL}/medium.*403.*Check the credentials") as caught:
        scitfds.data_source("medium", data_dir=URL, storage_options={**azure, "account_key": key})
    assert key not in str(caught.value)
