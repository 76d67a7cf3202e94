import ipaddress
import os
import socket
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# No test may touch the user's own datasets.
_default_data_dir = tempfile.TemporaryDirectory(prefix="scitfds-tests-")
os.environ["TFDS_DATA_DIR"] = _default_data_dir.name

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    # Parallel workers must agree on test ids, and bytes can hold the time, as gzip's header does.
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in (None, "localhost"):
            try:
                local = ipaddress.ip_address(host).is_loopback
            except ValueError:
                local = False
            if not local:
                pytest.fail(f"the test tried to reach {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def corpus():
    """Real files that other people wrote. They are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "corpus"
    folder = Path(os.environ.get("SCITFDS_CORPUS", default))
    if not folder.is_dir():
        pytest.skip("no folder of real files; set SCITFDS_CORPUS")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the `scitfds` command in this process, which spares importing TensorFlow again."""
    from scitfds.cli.main import main
    from tests.support import Outcome

    def run(*words):
        capsys.readouterr()
        code = main([str(word) for word in words])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def anndata():
    """The library, with the strings of pandas 2: no release for Python 3.11 writes later ones."""
    import anndata
    import pandas as pd

    with pd.option_context("future.infer_string", False):
        yield anndata
