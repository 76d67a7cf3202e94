import hashlib
import http.server
import socket
import threading

import pytest
import requests

from scitfds import ScitfdsWarning
from scitfds.building import checksums, downloads
from scitfds.datasets.pointnet import builder as pointnet
from scitfds.tf import registry
from tests.datasets.helpers import build, notes, refusal, write_s3dis, zip_folder

ZIP = "indoor3d_sem_seg_hdf5_data.zip"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.sender = requests.adapters.HTTPAdapter.send
        if server.fault != "silent":
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()
            self.wfile.write(server.body[:100] if server.fault else server.body)
        if server.fault in ("silent", "stalls"):
            server.finished.wait(30)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a small archive, and stands in for the official host."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, _ = write_s3dis(tmp_path / "source")
        server.body = zip_folder(server.folder, tmp_path / "zips" / ZIP).read_bytes()
        server.status, server.fault, server.requests = 200, None, []
        server.finished = threading.Event()
        # TFDS remembers checksums by URL for the whole process, and ports are used again.
        server.url = f"http://127.0.0.1:{server.server_port}/{tmp_path.name}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pointnet, "OFFICIAL_HOST", f"{server.url}/official/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def tsv_line(url, body):
    return f"{url}\t{len(body)}\t{hashlib.sha256(body).hexdigest()}\t{ZIP}\n"


@pytest.fixture
def known(tmp_path, server):
    """Makes s3dis builders that know the served archive's checksums, in place of the real ones."""
    tsv = tmp_path / "s3dis.tsv"
    tsv.write_text(tsv_line(f"{server.url}/official/{ZIP}", server.body))
    files = server.folder.glob("*.h5")
    lines = (f"{hashlib.md5(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    tsv.with_suffix(".md5").write_text("".join(lines))

    def make():
        class Builder(registry.packaged_builder("s3dis"), skip_registration=True):
            name = "s3dis"
            _checksums_path = tsv

        return Builder

    make.tsv = tsv
    return make


@pytest.fixture(params=["official", "mirror"])
def host(request, server, monkeypatch):
    if request.param == "mirror":
        monkeypatch.setenv("SCITFDS_MIRROR", f"{server.url}/mirror")
    return request.param


def assert_refused(builder, tmp_path, cause, **options):
    message = refusal(builder, None, tmp_path / "data", **options)
    assert cause in message and ZIP in message and "--manual_dir" in message
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


@pytest.mark.filterwarnings("error::scitfds.ScitfdsWarning")
def test_a_download_builds_and_is_fetched_once(tmp_path, server, known, host):
    builder = build(known(), None, tmp_path / "data")
    assert builder.info.splits["train"].num_examples == 3
    assert notes(builder) == {"downloaded_from": f"{server.url}/{host}/{ZIP}"}
    build(known(), None, tmp_path / "data")
    build(known(), None, tmp_path / "data", test_area=1)
    assert server.requests == [f"/{tmp_path.name}/{host}/{ZIP}"]
    assert server.sender is requests.adapters.HTTPAdapter.send  # others' requests were as ever


def test_reuse_neither_downloads_nor_hashes(tmp_path, server, known, monkeypatch):
    monkeypatch.setenv("SCITFDS_MIRROR", f"{server.url}/a.zip?token=secret")
    builder = build(known(), tmp_path / "empty", tmp_path / "data")
    assert notes(builder)["downloaded_from"] == f"{server.url}/a.zip"
    monkeypatch.delattr(checksums, "file_digests")
    build(known(), tmp_path / "empty", tmp_path / "data")
    assert server.requests == [f"/{tmp_path.name}/a.zip?token=secret"]


@pytest.mark.filterwarnings("error::scitfds.ScitfdsWarning")
def test_local_files_come_first(tmp_path, server, known, host):
    assert notes(build(known(), tmp_path / "zips", tmp_path / "data")) == {}
    assert not server.requests


def test_a_web_page_is_refused_and_not_cached(tmp_path, server, known, host):
    good, server.body = server.body, b"\n<!DOCTYPE html><p>Moved."
    assert_refused(known(), tmp_path, "web page")
    server.body = good
    assert build(known(), None, tmp_path / "data").is_prepared()


@pytest.mark.parametrize("zip_is_known", [True, False])
def test_one_changed_byte_is_refused(tmp_path, server, known, host, zip_is_known):
    if not zip_is_known:
        known.tsv.write_text("")
    server.body = server.body[:9000] + bytes([server.body[9000] ^ 1]) + server.body[9001:]
    assert_refused(known(), tmp_path, "known checksum" if zip_is_known else "CRC")


def change_a_value(server, tmp_path):
    path = server.folder / "ply_data_all_1.h5"
    content = bytearray(path.read_bytes())
    content[9000] ^= 1
    path.write_bytes(content)
    server.body = zip_folder(server.folder, tmp_path / "zips" / ZIP).read_bytes()


def test_members_are_compared_where_the_zip_has_no_checksum(tmp_path, server, known):
    known.tsv.write_text("")
    change_a_value(server, tmp_path)
    assert_refused(known(), tmp_path, "ply_data_all_1.h5 differs")


def test_a_hand_placed_zip_that_differs_is_marked(tmp_path, server, known):
    change_a_value(server, tmp_path)
    with pytest.warns(ScitfdsWarning, match="differ from the known checksum"):
        builder = build(known(), tmp_path / "zips", tmp_path / "data")
    assert notes(builder) == {"checksum_mismatches": [ZIP, "ply_data_all_1.h5"]}


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("silent", 200, "does not answer"),
        ("stalls", 200, "does not answer"),
        ("hangs up", 200, "broke off"),
        (None, 404, "status 404"),
        (None, 503, "status 503"),
    ],
)
def test_a_failing_server_is_given_up_on(tmp_path, server, monkeypatch, fault, status, cause):
    assert downloads.CONNECT_SECONDS + downloads.SILENCE_SECONDS < 60
    monkeypatch.setattr(downloads, "SILENCE_SECONDS", 0.3 if "answer" in cause else 20)
    server.fault, server.status = fault, status
    assert_refused("s3dis", tmp_path, cause)
    assert len(server.requests) <= 1


def test_a_refused_connection(tmp_path, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SCITFDS_MIRROR", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert_refused("s3dis", tmp_path, "cannot be reached")


def test_a_mirror_must_be_a_web_address(tmp_path, monkeypatch):
    monkeypatch.setenv("SCITFDS_MIRROR", str(tmp_path))
    assert "http://" in refusal("s3dis", None, tmp_path / "data")


def test_registering_records_a_good_download_only(tmp_path, server, known, host):
    known.tsv.write_text("")
    good, server.body = server.body, b"<html>"
    assert_refused(known(), tmp_path, "web page", register=True)
    assert known.tsv.read_text() == ""
    server.body = good
    build(known(), None, tmp_path / "first", register=True)
    assert known.tsv.read_text() == tsv_line(f"{server.url}/{host}/{ZIP}", good)
    server.body = good + b"\0"
    assert_refused(known(), tmp_path, "known checksum")


def test_the_published_values_are_found():
    (info,) = registry.packaged_builder("modelnet40").url_infos.values()
    assert (info.size, info.filename) == (435212151, "modelnet40_ply_hdf5_2048.zip")
    assert len(registry.packaged_builder("image_archive").url_infos) == 2
    for name, count in {"s3dis": 24, "modelnet40": 7, "shapenet_part": 9}.items():
        listed = checksums.checksums_file(name).with_suffix(".md5").read_text().split()
        assert len(set(listed[1::2])) == count and set(map(len, listed[::2])) == {32}
