"""Web servers that are set up in other ways than the plainest."""

import gzip
import shutil

import h5py
import numpy as np
import pytest

import scitfds
from scitfds import ScitfdsError
from scripts.benchmarking import serving
from tests import builders
from tests.planning.helpers import write
from tests.remote import servers
from tests.support import require

NO_HEAD = "if ($request_method = HEAD) {{ return {}; }}"
HIDING = "if (!-f $request_filename) { return 403; }"
LOGIN = (
    'if ($http_authorization != "Bearer dummy") { return 401; } if ($arg_s != 1) { return 401; }'
)
GZIP = "gzip on; gzip_min_length 1; gzip_types text/x; default_type application/octet-stream;"
GZIP += "types { text/x json txt; }"
HEADERS = {"Accept-Encoding": "gzip", "Authorization": "Bearer dummy"}
SETTINGS = {
    **{f"HEAD {status}": NO_HEAD.format(status) for status in (403, 405, 501)},
    "gzipped as it is sent": GZIP + LOGIN,
    "gzipped before": r"location ~ \.(json|txt)$ { add_header Content-Encoding gzip; }",
    "403 for the absent": HIDING,
    "all at once": GZIP + HIDING + NO_HEAD.format(405),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    require("nginx")
    folder = tmp_path_factory.mktemp("unusual")
    for day in range(2):
        kinds = np.array([0, 1] * 3, h5py.enum_dtype({"a": 0, "b": 1}, "i1"))
        write(folder / f"in/{day}.h5", {"x": np.arange(6.0) + day, "y": kinds})
        scitfds.convert(
            folder / "in", name="days", data_dir=folder / "data", label="y", append=True
        )
    builders.stock(folder / "data", {"n": np.int64}, {"train": [{"n": n} for n in range(4)]})
    return folder / "data"


@pytest.mark.parametrize("kind", SETTINGS)
def test_every_reader_gets_what_is_stored(data, tmp_path, same, cli, kind):
    served = shutil.copytree(data, tmp_path / "served")
    if kind == "gzipped before":
        for path in (path for path in served.rglob("*") if path.suffix in (".json", ".txt")):
            path.write_bytes(gzip.compress(path.read_bytes()))
    (served / "days/1.1.0/scitfds_offsets-train.npy").unlink()
    options = {"client_options": {"default_headers": HEADERS}}
    with serving.nginx(served, settings=SETTINGS[kind]) as port, servers.Proxy(port) as proxy:
        url = f"http://127.0.0.1:{port}?s=1"
        where = {"data_dir": url, "storage_options": options}
        same("days", **where, local=data, origin=True)
        same("days", **where, local=data, cache_dir=tmp_path / "cache")
        same("stock_made", **where, local=data)
        assert scitfds.statistics("days", **where)["x"].mean == 3
        assert len(scitfds.load("days", batch_size=4, **where)) == 3
        flags = "--data_dir", url, "--storage_options", str(options).replace("'", '"')
        assert "OK" in cli("verify", "days", *flags).out
        if kind.startswith("HEAD"):
            same("days", proxy.url, data)
            assert sum(method == "HEAD" for method, *_ in proxy.requests) <= 4


@pytest.mark.parametrize("others", ["", HIDING])
@pytest.mark.parametrize("file", ["dataset_info", "features", "metadata", "labels", "tfrecord"])
def test_a_needed_file_that_is_forbidden_names_the_rights(data, file, others):
    with serving.nginx(data, settings=f"location ~ {file} {{ return 403; }} {others}") as port:
        for name in "days", f"http://127.0.0.1:{port}/days/1.1.0":
            with pytest.raises(ScitfdsError, match=rf"{file}.*403 Forbidden.*rights"):
                list(scitfds.load(name, data_dir=f"http://127.0.0.1:{port}", batch_size=2))
