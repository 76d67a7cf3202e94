"""The synthetic values behind the datasets in `1_kinds`, which format version 1 stored."""

import numpy as np

ROWS = 12
_numbers = np.arange(ROWS)

# Converted with --keep_order from two files of six rows each.
SERIES = {
    "count": (_numbers[:, None] * 1000 - np.arange(5)).astype("i2"),
    "flag": _numbers % 3 == 0,
    "big": _numbers.astype("u8") + np.uint64(2**63),
    "wide": _numbers.astype("u4")[:, None] * np.uint32(2**28) + np.arange(2, dtype="u4"),
    "time": 1.6e9 + _numbers / 100,
    "name": np.array([f"évent {n}".encode() for n in _numbers], object),
    "kind": (_numbers % 3).astype("i1"),
}
KINDS = ["proton", "pion", "muon"]

# Converted with --zlib from one group each.
EVENTS = [
    {"hits": np.arange(3 * n, dtype="f4").reshape(n, 3) / 8, "grid": np.eye(n, n + 1, dtype="u2")}
    for n in (2, 1, 4, 3)
]

# PNG files in two class folders.
PICTURES = {
    f"{label}/{n}.png": (np.arange(3 * 4 * (n + 2)) * (n + 1)).astype("u1").reshape(4, n + 2, 3)
    for n, label in enumerate(["disc", "disc", "ring", "ring"])
}
