"""Which of the fast paths that depend on the machine are taken. Each has a plain twin."""

import numpy as np

from scitfds.loading.kernels import lookup
from scitfds.loading.splits import foreign_inflate
from scitfds.storage import turbojpeg
from scitfds.storage.tfrecord import frame_kernels


def on_this_machine() -> dict[str, bool]:
    out = np.empty(lookup.STREAMED_BYTES // 4, np.uint32)
    in_registers = lookup.look_up(np.zeros(len(out), np.uint8), np.zeros(256, np.uint32), out)
    return {
        "native CRC32C": frame_kernels.CRC_IS_NATIVE,
        "AVX2 lookup": in_registers > 0,
        "libdeflate into a reused buffer": foreign_inflate.LIBRARY is not None,
        "libjpeg-turbo crops": turbojpeg.LIBRARY is not None,
    }
