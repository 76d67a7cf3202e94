import ipaddress
import json
import os
import socket
import tempfile
from argparse import Namespace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# No test may touch the user's own datasets, or what is remembered of their sources.
_default_data_dir = tempfile.TemporaryDirectory(prefix="scitfds-tests-")
os.environ["TFDS_DATA_DIR"] = _default_data_dir.name
_state_dir = tempfile.TemporaryDirectory(prefix="scitfds-state-")
os.environ["XDG_STATE_HOME"] = _state_dir.name

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# What `--quick` runs, less the files in SLOW.
QUICK = "formats/", "planning/", "building/", "datasets/", "loading/", "test_stored_formats"
QUICK += ("test_imports", "inplace/")
# The longest first, so that no worker is left with one of them at the end.
SLOW = (
    *("test_processes", "test_packaging", "test_browser", "test_docs", "test_reading", "test_site"),
    *(
        "test_snippets",
        "test_lightning",
        "test_ranks",
        "test_swapping",
        "test_passes",
        "test_torch",
    ),
    *("test_frameworks", "test_values", "test_layouts", "test_commands", "test_order"),
    *("test_fast_paths", "test_cluster", "test_questions", "test_faults", "test_flows"),
    *("test_loading", "test_corpus", "test_generated", "test_tuned", "test_csv_properties"),
    *("test_checksums", "test_missing", "test_one_verdict", "test_privacy", "test_forms"),
    *("test_patches", "test_tiles", "test_open", "test_pools"),
    *("test_direct", "test_appending", "test_resuming", "test_encoding", "test_plan_cache"),
    *("test_plans", "test_verify", "test_as_typed"),
    *("test_open_tables", "test_option_spellings", "test_static", "test_taking"),
    *("test_pairs", "test_absent", "test_group_by", "test_images", "test_runs", "test_offers"),
    *(
        "test_libraries",
        "test_tiff",
        "test_short_records",
        "test_output",
        "test_keywords",
        "test_azure",
    ),
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow files")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.name.startswith("test_"):
        name = collection_path.relative_to(Path(__file__).parent).as_posix()
        return not name.startswith(QUICK) or collection_path.stem in SLOW or None


def pytest_collection_modifyitems(items):
    places = {stem: place for place, stem in enumerate(SLOW)}
    items.sort(key=lambda item: places.get(item.path.stem, len(SLOW)))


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
def bench_here(monkeypatch):
    """Has `scitfds bench` time some contestants in this process, to spare TensorFlow's imports."""
    import tensorflow as tf

    from scitfds.cli import bench, bench_process

    def choose(*contestants):
        def measure(job, contestant):
            if contestant not in contestants:
                return apart(job, contestant)
            return bench_process.measure(contestant, Namespace(**json.loads(json.dumps(job))))

        apart = bench._measure
        monkeypatch.setattr(bench, "_measure", measure)
        for kind in ("inter", "intra"):  # they can be set only once
            monkeypatch.setattr(tf.config.threading, f"set_{kind}_op_parallelism_threads", int)

    return choose


@pytest.fixture
def anndata():
    """The library, with the strings of pandas 2: no release for Python 3.11 writes later ones."""
    import anndata
    import pandas as pd

    with pd.option_context("future.infer_string", False):
        yield anndata
