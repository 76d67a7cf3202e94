"""One process of a SLURM job: reads an epoch, and writes down which examples it got."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import scitfds
import scitfds.torch


def main() -> None:
    loaders: dict[str, Iterable] = {
        "batches": scitfds.batches("numbers", rank="auto", batch_size=5, shuffle=True),
        "torch.loader": scitfds.torch.loader("numbers", rank="auto", batch_size=5, shuffle=True),
        "torch.loader, no rank": scitfds.torch.loader("numbers", batch_size=5, shuffle=True),
    }
    steps = {name: [batch["id"].tolist() for batch in loader] for name, loader in loaders.items()}
    try:
        scitfds.batches("numbers", batch_size=5, shuffle=True)
        refused = False
    except scitfds.ScitfdsError:
        refused = True
    Path(sys.argv[1], f"{os.getpid()}.json").write_text(json.dumps([steps, refused]))


if __name__ == "__main__":
    main()
