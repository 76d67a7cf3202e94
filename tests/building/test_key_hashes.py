import numpy as np
import pytest

from scitfds.building.spill import hash_keys
from scitfds.tf import tfds_private


@pytest.mark.parametrize("split", ["train", "é" * 17 + "a", "a" * 36])
def test_arrays_of_keys_hash_as_in_tfds(split):
    rng = np.random.default_rng(0)
    drawn = rng.integers(-(2**63), 2**63, 500) >> rng.integers(0, 64, 500)
    keys = np.append(drawn, [0, 9, 10, -1, -10, 10**18, 2**63 - 1, -(2**63)])
    hashes = [high << 64 | low for high, low in hash_keys(split, keys).tolist()]
    assert hashes == [*map(tfds_private.key_hasher(split), keys.tolist())]
