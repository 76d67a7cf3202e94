"""SeaweedFS as S3, Azurite as Azure, and a proxy that notes requests and breaks replies."""

import base64
import contextlib
import hmac
import http.client
import http.server
import json
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from datetime import timedelta

from obstore.exceptions import BaseError
from obstore.store import from_url

from scripts.benchmarking.serving import LOOPBACK, free_ports, running

KEY, SECRET = "dummy-access-key", "dummy-secret-key"
# What Azurite's README publishes for everyone's tests.
AZURITE_ACCOUNT = "devstoreaccount1"
AZURITE_KEY = (
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)


@contextlib.contextmanager
def seaweedfs(folder):
    """Yields the `storage_options` for its one bucket, `bucket`."""
    user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{**user, "actions": ["Admin"]}]}))
    roles = [f"{r}.port{p}" for r in ("s3", "master", "volume", "filer") for p in ("", ".grpc")]
    ports = dict(zip(roles, free_ports(len(roles)), strict=True))
    flags = {
        **ports,
        **{"dir": folder, "ip": LOOPBACK, "ip.bind": LOOPBACK, "s3.config": folder / "s3.json"},
        **{"master.peers": "none", "master.telemetry": "false", "s3.port.iceberg": 0},
        **{"master.volumeSizeLimitMB": 64, "volume.max": 32, "volume.minFreeSpace": "64MiB"},
        **{f"{role}.localSocket": folder / role for role in ("s3", "filer")},
    }
    options = {"endpoint": f"http://{LOOPBACK}:{ports['s3.port']}", "region": "us-east-1"}
    options |= {"access_key_id": KEY, "secret_access_key": SECRET}
    words = (f"-{flag}={value}" for flag, value in flags.items())
    with running(["weed", f"-logdir={folder}", "server", "-s3", *words]) as process:
        deadline = time.monotonic() + 90
        while True:
            with contextlib.suppress(BaseError, OSError):
                bucket(options).put("ready", b"yes")  # an administrator's first upload makes it
                break
            assert process.poll() is None and time.monotonic() < deadline, "SeaweedFS did not start"
            time.sleep(0.1)
        yield options


@contextlib.contextmanager
def azurite():
    """Yields the `storage_options` for its one container, `bucket`."""
    (port,) = free_ports(1)
    endpoint = f"http://{LOOPBACK}:{port}/{AZURITE_ACCOUNT}"
    command = ["azurite-blob", "--blobHost", LOOPBACK, "--blobPort", port, "--silent"]
    with running([*command, "--inMemoryPersistence", "--disableTelemetry"]) as process:
        url = f"{endpoint}/bucket?restype=container&{azurite_sas('rwc')}"
        deadline = time.monotonic() + 90
        while True:
            with contextlib.suppress(urllib.error.URLError):
                urllib.request.urlopen(urllib.request.Request(url, b"", method="PUT")).close()
                break
            assert process.poll() is None and time.monotonic() < deadline, "Azurite did not start"
            time.sleep(0.1)
        yield {"endpoint": endpoint, "account_name": AZURITE_ACCOUNT, "account_key": AZURITE_KEY}


def azurite_sas(rights):
    """A shared access signature for all of the account's blobs."""
    fields = {"sp": rights, "ss": "b", "srt": "sco", "st": "", "se": "2999-01-01T00:00:00Z"}
    fields |= {"sip": "", "spr": "", "sv": "2019-12-12"}
    signed = "\n".join([AZURITE_ACCOUNT, *fields.values(), ""]).encode()
    fields["sig"] = base64.b64encode(hmac.digest(base64.b64decode(AZURITE_KEY), signed, "sha256"))
    return urllib.parse.urlencode({name: value for name, value in fields.items() if value})


def bucket(options):
    settings = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
    scheme = "az" if "account_name" in options else "s3"
    return from_url(f"{scheme}://bucket", **options, **settings)


def upload(folder, options, prefix):
    store = bucket(options)
    for path in (path for path in folder.rglob("*") if path.is_file()):
        store.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())


IMPATIENT = {
    "client_options": {"timeout": "1s"},
    "retry_config": {"max_retries": 3, "backoff": {"max_backoff": timedelta(milliseconds=101)}},
}


class Proxy(http.server.ThreadingHTTPServer):
    """`fault(method, path)` may give a status, "no range", "cut", "short" or "stall"."""

    request_queue_size = 256

    def __init__(self, port):
        super().__init__((LOOPBACK, 0), _Handler)
        self.upstream, self.url = port, f"http://{LOOPBACK}:{self.server_port}"
        self.requests, self.fault, self.ended = [], lambda *_: None, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def fetched(self):
        """The size of each read of a shard since the last call."""
        done, self.requests = self.requests, []
        return [size for method, path, size in done if method == "GET" and "tfrecord" in path]

    def handle_error(self, *_):
        """Clients hang up on broken replies."""

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        fault, headers = self.server.fault(self.command, self.path), dict(self.headers)
        if isinstance(fault, int):
            return self.send_error(fault, explain=f"{self.path} {headers}")  # as S3 repeats secrets
        if fault == "stall":
            return self.server.ended.wait()
        if fault == "no range":
            headers = {name: value for name, value in headers.items() if name.lower() != "range"}
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.server.upstream)) as link:
            link.request(self.command, self.path, headers=headers)
            reply = link.getresponse()
            body, said = reply.read(), dict(reply.getheaders())
        if said.pop("Transfer-Encoding", None):  # the chunks have been joined
            said["Content-Length"] = len(body)
        self.server.requests.append((self.command, self.path, len(body)))
        if fault in ("cut", "short"):
            body, self.close_connection = body[: len(body) // 2], True
        self.send_response_only(reply.status)
        for name, value in (
            said | ({"Content-Length": len(body)} if fault == "short" else {})
        ).items():
            self.send_header(name, value)
        self.close_connection |= fault == "cut"
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET
