"""Writes docs/catalog/ from the synthetic samples of the packaged datasets."""

import argparse
import dataclasses
import os
import tempfile
from pathlib import Path

from scitfds.catalog.entry import CatalogEntry, describe
from scitfds.catalog.sampling import SampleLimits
from scitfds.catalog.site import write_site
from scitfds.cli.main import main as scitfds
from scitfds.tf import registry
from scitfds.tf.stored import open_stored

DOCS = Path(__file__).parents[1] / "docs" / "catalog"


def sample_entry(name: str, work: Path, *sample_flags: str) -> CatalogEntry:
    """Builds a dataset's sample, and describes it without this machine's paths or clock."""
    sources, data_dir = work / "samples" / name, work / "data"
    for command in (
        ["sample", name, "--out", str(sources), *sample_flags],
        ["build", name, "--manual_dir", str(sources), "--data_dir", str(data_dir)],
    ):
        if scitfds(command):
            raise SystemExit(f"`scitfds {' '.join(command)}` failed.")
    stored = open_stored(name, data_dir)
    assert stored.manifest is not None
    root = Path(stored.manifest.source_root).relative_to(work).as_posix()
    stored.manifest = dataclasses.replace(stored.manifest, source_root=root, built_at="")
    # With no limit on time, a slow machine writes the same pages.
    budget = SampleLimits(seconds=float("inf"))
    entry = describe(stored, None, budget=budget)
    origin = (
        f"Counts, pictures and statistics are those of `scitfds sample {name} --out "
        f"samples/{name}`, and not of the real dataset."
    )
    return dataclasses.replace(entry, cautions=[origin, *entry.cautions])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=DOCS, metavar="DIR")
    out = parser.parse_args().out
    with tempfile.TemporaryDirectory() as work:
        os.environ["XDG_STATE_HOME"] = work
        entries = [sample_entry(name, Path(work).resolve()) for name in registry.FOLDER_BY_NAME]
        write_site(entries, {}, out, "markdown")


if __name__ == "__main__":
    main()
