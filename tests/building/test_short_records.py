"""What spares a build Python's work for each short record, and for each tiny file."""

import zlib

import numpy as np
import pytest

from scitfds import ScitfdsError
from scitfds.building import spill, spilled_records
from scitfds.support.ragged import offsets_of
from tests.builders import Series, parts_read, prepare, write_series
from tests.building.test_direct import stored
from tests.building.test_resuming import fail_at_shard


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_records_are_rearranged_as_slicing_would(monkeypatch, compiled, seed):
    monkeypatch.setattr(spilled_records, "_has_kernels", lambda: compiled)
    monkeypatch.setattr(spilled_records, "_BATCH_BYTES", 700)
    rng = np.random.default_rng(seed)
    records = [rng.bytes(size) for size in rng.integers(0, 300, 200)]
    sizes, order = np.array([*map(len, records)]), rng.permutation(200)[:150]
    starts = offsets_of(sizes)[order]
    joined, checks = spilled_records.rearranged(b"".join(records), starts, sizes[order])
    batches = [*spilled_records.in_batches(joined, sizes[order])]
    assert [record for batch in batches for record in batch] == [records[n] for n in order]
    assert checks.tolist() == [zlib.crc32(records[n]) for n in order]
    assert len(batches) > 1


@pytest.fixture(scope="module")
def tiny_files(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("tiny") / "source", files=101, rows=3, width=4)


@pytest.mark.parametrize("ordered", [False, True])
def test_tiny_files_share_jobs_and_give_what_they_give_alone(
    tmp_path, tiny_files, monkeypatch, ordered
):
    jobs, flush = [], spill._Writer.flush
    monkeypatch.setattr(spill._Writer, "flush", lambda self: (jobs.append(self), flush(self)))
    options = {"num_shards": 2, "nondeterministic_order": ordered}
    shared = stored(prepare(Series(data_dir=tmp_path / "shared"), tiny_files, **options))
    assert len(jobs) == 35
    monkeypatch.setattr("scitfds.building.parallel._MOST_BUNDLED", 1)
    assert stored(prepare(Series(data_dir=tmp_path / "alone"), tiny_files, **options)) == shared


def test_a_build_of_tiny_files_resumes(tmp_path, tiny_files, monkeypatch):
    fail_at_shard(monkeypatch, 1, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        prepare(Series(data_dir=tmp_path), tiny_files)
    parts_read(tiny_files)
    assert prepare(Series(data_dir=tmp_path), tiny_files).info.splits["train"].num_examples == 300
    assert parts_read(tiny_files) == []


def test_a_repeated_key_names_its_own_files(tmp_path, tiny_files):
    class Repeating(Series, skip_registration=True):
        def _generate_examples(self, part):
            for key, example in super()._generate_examples(part):
                yield key.replace("50.h5 2", "7.h5 0"), example

    with pytest.raises(ScitfdsError, match=r"/50\.h5.*same key as one from .*/7\.h5"):
        prepare(Repeating(data_dir=tmp_path), tiny_files)
