import numpy as np
import pytest

import scitfds
from scripts.benchmarking import serving
from tests.planning.helpers import write
from tests.remote import servers
from tests.support import require

# Examples and values in each: records of 0.3 KB, of 160 KB, and of more than two pieces.
SIZES = {"small": (12_000, 64), "medium": (60, 40_000), "large": (3, 1_200_000)}


def build(root, name, rows, width, seed=0, **options):
    values = np.random.default_rng(seed).random((rows, width), "f4")
    arrays = {"id": np.arange(rows), "x": values, "label": np.arange(rows) % 3}
    source = write(root / "sources" / name / "rows.h5", arrays)
    options = {"per": "row", "keep_order": True, "label": "label", **options}
    return scitfds.convert(source, name=name, data_dir=root / "data", **options)


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """What nginx serves. `data` in it has a dataset for each of `SIZES`."""
    root = tmp_path_factory.mktemp("served")
    for name, sizes in SIZES.items():
        build(root, name, *sizes)
    return root


@pytest.fixture(scope="session")
def nginx(root):
    require("nginx")
    with serving.nginx(root) as port:
        yield port


@pytest.fixture
def web(nginx):
    with servers.Proxy(nginx) as proxy:
        yield proxy


@pytest.fixture
def own(root, web, request):
    """A served folder for this test alone, and the URL of the `data` in it."""
    name = f"own_{len(list(root.iterdir()))}"
    (root / name).mkdir()
    return root / name, f"{web.url}/{name}/data"


@pytest.fixture
def same(root):
    """Asserts that an epoch from elsewhere is, bit for bit, that from the local folder."""

    def same(name, data_dir, local=root / "data", **options):
        options = {"batch_size": 500 if name == "small" else 2, "shuffle": True, **options}
        ours = scitfds.batches(name, data_dir=data_dir, **options)
        for key in ("storage_options", "cache_dir", "cache_size"):
            options.pop(key, None)
        np.testing.assert_equal(list(ours), list(scitfds.batches(name, data_dir=local, **options)))
        return ours

    return same
