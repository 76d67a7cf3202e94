"""No reader gives a damaged value, or values of two builds."""

import itertools
import shutil
import struct

import google_crc32c
import h5py
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import xxhash
from etils import epath

import scitfds
from scitfds import ScitfdsError
from scitfds.building import shards
from scitfds.storage import checksums, indexing, proving, summing
from scitfds.storage.dataset import open_records
from scitfds.storage.parts import read_parts
from scitfds.storage.selecting import select
from scitfds.storage.shelves import CacheFolder
from scitfds.storage.stores import LocalStore
from scitfds.storage.tfrecord import framing
from tests import builders
from tests.planning.helpers import write
from tests.two_builds import (
    KINDS,
    READERS,
    TENSORFLOW_READERS,
    are_of,
    build,
    build_pairs,
    copy_of,
    shards_in,
    values,
    without_checksums,
)

SUMS, OFFSETS = "scitfds_checksums-train.bin", "scitfds_offsets-train.npy"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return build_pairs(tmp_path_factory.mktemp("pairs"))


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place % len(content)] ^= 1 << place % 8
    path.write_bytes(content)


def file_by_the_manual(paths):
    """docs/format.md, in plain Python."""
    header, of_records, of_blocks = b"SCISUMS1", b"", b""
    for path in paths:
        content, records = path.read_bytes(), list(framing.read_records(path))
        mean, digest = len(content) // len(records), xxhash.xxh3_128_digest(content)
        width, block = 4 if mean >= 896 else 2, 4096 if mean >= 16384 else 0
        group, salt = -(-224 * width // mean), int.from_bytes(digest[-4:], "big")
        sums = crcs = b""
        for first in range(0, len(records), group):
            state = 0
            for record in records[first : first + group]:
                state = (state + framing.masked_crc(record)) * 0x9E3779B97F4A7C15 % 2**64
            sums += ((state >> 64 - 8 * width ^ salt) % 256**width).to_bytes(width, "little")
        for end in range(0, len(content) + block, block) if block else ():
            crcs += struct.pack("<I", google_crc32c.value(content[:end]) ^ salt)
        sizes = np.array([len(record) + 16 for record in records], "<i8").tobytes()
        digests = map(xxhash.xxh3_64_intdigest, (sums + crcs, sizes))
        header += digest + struct.pack("<QQHHI", *digests, group, width, block)
        of_records, of_blocks = of_records + sums, of_blocks + crcs
    return header + xxhash.xxh3_64_digest(header) + of_records + of_blocks


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("longest", [9, 700, 60_000])
def test_both_flows_write_the_file_that_the_manual_describes(tmp_path, monkeypatch, plain, longest):
    monkeypatch.setattr(summing, "PIECE_BYTES", 4096 if longest > 700 else 37)
    monkeypatch.setattr(summing, "_SUMMED_AT_ONCE", 3)
    monkeypatch.setattr(shards, "_WINDOW_RECORDS", 5)
    rng = np.random.default_rng(longest)
    rows = [{"text": "x" * rng.integers(longest)} for _ in range(41)]
    made = builders.make(tmp_path, {"text": tfds.features.Text()}, {"train": rows})
    folder = tmp_path / builders.prepare(made, plain=plain, num_shards=2).info.full_name
    assert (folder / SUMS).read_bytes() == file_by_the_manual(shards_in(folder))
    for shuffle in (False, True):
        (batch,) = scitfds.batches(folder, batch_size=41, shuffle=shuffle)
        assert sorted(batch["text"]) == sorted(row["text"].encode() for row in rows)


@pytest.mark.parametrize("length", [0, 14, 50, 207, 208, 431, 432, 879, 880, 16_368, 1 << 20])
def test_they_take_under_half_a_percent(tmp_path, length):
    count, path = (2 << 20) // (length + 16) + 1, tmp_path / "shard"
    path.write_bytes(bytes(count * (length + 16)))
    _, sums = summing.sum_shard(path, count, [np.full(count, length)])
    assert 0 < len(sums) + 56 < 0.005 * path.stat().st_size


@pytest.mark.parametrize("kind", KINDS)
def test_one_changed_value_in_a_shard_of_another_build_is_found(pairs, kind, tmp_path, cli):
    columns = values(kind, 0)
    columns["e"][len(columns["e"]) // 2] += 1
    other, folder = build(tmp_path / "other", columns), copy_of(pairs[kind][0], tmp_path / "data")
    shutil.copy(shard := shards_in(other)[1], folder)
    readers = {
        **READERS,
        **TENSORFLOW_READERS,
        "balance": lambda name: scitfds.batches(name, batch_size=1, balance="e"),
        "clock": lambda name: scitfds.batches(
            name, batch_size=1, windows=scitfds.Windows(2, time="e", step=1)
        ),
        "catalog": scitfds.preview,
    }
    for read in readers.values():
        with pytest.raises((ScitfdsError, tf.errors.OpError), match=f"{shard.name}.*another build"):
            read(folder)
    assert cli("verify", folder).code == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_shard_that_is_overwritten_in_place_in_mid_run(pairs, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "MAPPED_BYTES", 0)
    folder = copy_of(pairs[kind][0], tmp_path / "data")
    source = scitfds.data_source(folder)
    assert [row["e"] for row in source] == values(kind, 0)["e"].tolist()
    shutil.copytree(pairs[kind][1], folder, dirs_exist_ok=True)
    for index in range(len(source)):
        with pytest.raises(ScitfdsError, match="another build"):
            source[index]


@pytest.mark.parametrize("kind", KINDS)
def test_any_flipped_bit_or_mix_gives_the_right_values_or_an_error(pairs, kind, tmp_path):
    rng, (old, new) = np.random.default_rng(len(kind)), pairs[kind]
    names, outcomes = sorted(path.name for path in old.iterdir()), set()
    for turn in range(30):
        folder, truths = copy_of(old, tmp_path / "data"), [values(kind, 0)]
        if turn % 2:
            truths.append(values(kind, 1))
            for name in rng.permutation(names)[: rng.integers(len(names) + 1)]:
                shutil.copy(new / name, folder)
        else:
            flip(folder / rng.choice([*names, SUMS, OFFSETS]), rng.integers(1 << 40))
        if not rng.integers(4):
            (folder / rng.choice([SUMS, OFFSETS])).unlink()
        for read in [*READERS.values(), *(TENSORFLOW_READERS.values() if turn < 2 else ())]:
            try:
                found = read(folder)
            except (ScitfdsError, tf.errors.UnknownError, ValueError) as error:
                assert type(error) is not ValueError or read is TENSORFLOW_READERS["tfds.load"]
                outcomes.add("refused")
            else:
                assert any(are_of(found, truth) for truth in truths)
                outcomes.add("right")
    assert outcomes == {"refused", "right"}


@pytest.mark.parametrize("kind", ["tiny", "parted"])
def test_the_error_names_the_file_at_fault(pairs, kind, tmp_path):
    old, new = pairs[kind]
    spoilers = [
        lambda path: shutil.copy(new / SUMS, path),
        lambda path: flip(path, 20),
        lambda path: path.write_bytes(path.read_bytes()[:136].ljust(path.stat().st_size, b"x")),
        lambda path: path.write_bytes(path.read_bytes()[:140]),
    ]
    for spoil, reader in itertools.product(spoilers, ["shuffled", "columns"]):
        spoil((folder := copy_of(old, tmp_path / "data")) / SUMS)
        with pytest.raises(ScitfdsError, match=f"{SUMS}: it is damaged, or from another build"):
            READERS[reader](folder)


@pytest.mark.parametrize("size", [10, 1000, 20_000])
def test_offsets_of_another_build_never_lead_to_another_record(tmp_path, size):
    rows = [{"n": n, "text": "x" * size} for n in range(31)]
    features = {"n": np.int64, "text": tfds.features.Text()}
    made = builders.make(tmp_path, features, {"train": rows}, ordered=True)
    folder = tmp_path / builders.prepare(made).info.full_name
    offsets = np.load(folder / OFFSETS)
    offsets[2:29] = offsets[3:30]
    offsets[29] += 20
    np.save(folder / OFFSETS, offsets)
    with pytest.raises(ScitfdsError, match=r"offsets are damaged, or from another build.*Delete"):
        scitfds.data_source(folder)[15]
    with pytest.raises(ScitfdsError, match="offsets are damaged"):
        scitfds.columns(folder, "train[15:16]", features=["n"])


@pytest.mark.parametrize(
    "name", ["features.json", "metadata.json", "dataset_info.json", "label.labels.txt"]
)
def test_descriptions_of_another_build_are_refused(tmp_path, name):
    folders = []
    for kind, unit, classes in (("f4", "K", {"a": 0, "b": 1}), ("i4", "C", {"b": 0, "a": 1})):
        arrays = {
            "x": np.ones((4, 3), kind),
            "label": np.array([0, 1, 1, 0], h5py.enum_dtype(classes, "i1")),
        }
        source = write(tmp_path / f"{unit}.h5", arrays, {"x": {"units": unit}})
        built = scitfds.convert(
            source, name="made", label="label", data_dir=tmp_path / unit, keep_order=unit == "K"
        )
        folders.append(tmp_path / unit / built.info.full_name)
    shutil.copy(folders[1] / name, folders[0])
    readers = [*TENSORFLOW_READERS.values(), *([] if "labels" in name else [scitfds.data_source])]
    for read in readers:
        with pytest.raises(ScitfdsError, match=f"{name}: .*another build.*delete its scitfds_"):
            read(folders[0])


@pytest.mark.parametrize("kind", ["tiny", "parted"])
@pytest.mark.parametrize("gone", ["scitfds_*", SUMS, OFFSETS, "scitfds_manifest.json"])
def test_every_reader_works_without_our_files(pairs, kind, gone, tmp_path):
    folder = copy_of(pairs[kind][0], tmp_path / "data")
    for path in folder.glob(gone):
        path.unlink()
    for read in (*READERS.values(), TENSORFLOW_READERS["graph"]):
        assert are_of(read(folder), values(kind, 0))


@pytest.mark.parametrize("kind", ["tiny", "parted"])
def test_an_upload_that_lacks_its_manifest_is_still_one_build(pairs, kind, tmp_path):
    folder = copy_of(pairs[kind][0], tmp_path / "data")
    (folder / "scitfds_manifest.json").unlink()
    shutil.copy(shard := shards_in(pairs[kind][1])[1], folder)
    for read in READERS.values():
        with pytest.raises(ScitfdsError, match=f"{shard.name}.*another build"):
            read(folder)


def test_too_much_to_hash_waits_for_its_checksums(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(proving, "_MOST_HASHED_BYTES", 1000)
    ((folder := copy_of(pairs["long"][0], tmp_path / "data")) / SUMS).unlink()
    with pytest.raises(ScitfdsError, match=f"{SUMS}: the manifest lists it, and it is missing"):
        scitfds.data_source(folder)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("has_offsets", [False, True])
def test_before_tensorflow_reads_a_large_split_it_is_sampled(
    pairs, kind, has_offsets, tmp_path, monkeypatch
):
    monkeypatch.setattr(proving, "_HASHED_BYTES_FOR_TENSORFLOW", 0)
    monkeypatch.delattr(framing, "file_xxh128")
    folder, columns = copy_of(pairs[kind][0], tmp_path / "data"), values(kind, 0)
    if not has_offsets:
        (folder / OFFSETS).unlink()
    assert are_of(TENSORFLOW_READERS["graph"](folder), columns)
    columns["e"][-2] += 1
    other = build(tmp_path / "other", columns) if has_offsets else pairs[kind][1]
    shutil.copy(shard := shards_in(other)[2], folder)
    for reader in ("graph", "tfds.load"):
        with pytest.raises(ScitfdsError, match=f"{shard.name}: record .*another build"):
            TENSORFLOW_READERS[reader](folder)


def test_through_the_paths_that_tfds_has_for_buckets(pairs, tmp_path):
    old, new = pairs["tiny"]
    stored = open_records(folder := copy_of(old, tmp_path / "data"))
    stored.location, stored.is_remote = epath.Path(folder), True
    proving.check_shards(stored, paths := stored.splits["train"].paths)
    shutil.copy(shard := shards_in(new)[1], folder)
    with pytest.raises(ScitfdsError, match=f"{shard.name}: record 0 .*another build"):
        proving.check_shards(stored, paths)
    (folder / SUMS).unlink()
    with pytest.raises(ScitfdsError, match="the manifest lists it, and it is missing"):
        proving.check_shards(stored, paths)


def test_an_older_dataset_is_read_by_whole_records_and_hashed_if_small(
    pairs, tmp_path, monkeypatch
):
    folder = without_checksums(copy_of(pairs["parted"][0], tmp_path / "data"))
    assert are_of(READERS["columns"](folder), values("parted", 0))
    flip(shards_in(folder)[0], 15_000)
    with pytest.raises(ScitfdsError, match="corrupt, or from another build than the manifest"):
        scitfds.data_source(folder)
    monkeypatch.setattr(proving, "HASHED_BYTES", 0)
    with pytest.raises(ScitfdsError, match="record 0 is corrupt"):
        READERS["columns"](folder)


@pytest.mark.parametrize("width", [1, 7000])
@pytest.mark.parametrize("is_older", [False, True])
def test_an_append_sums_its_own_shards_and_keeps_the_others(
    tmp_path, width, is_older, cli, monkeypatch
):
    rng, options = np.random.default_rng(0), {"name": "made", "keep_order": True, "append": True}
    columns = {"e": rng.random(40), "id": np.arange(40), "x": rng.random((40, width), "f4")}
    for day, rows in enumerate([slice(25), slice(25, 40)]):
        write(tmp_path / f"days/{day}.h5", {key: some[rows] for key, some in columns.items()})
        built = scitfds.convert(tmp_path / "days", per="row", data_dir=tmp_path / "data", **options)
        folder = tmp_path / "data" / built.info.full_name
        if is_older and not day:
            without_checksums(folder)
    if not is_older:
        assert (folder / SUMS).read_bytes() == file_by_the_manual(shards_in(folder))
    monkeypatch.setattr(proving, "HASHED_BYTES", 0)
    assert all(are_of(read(folder), columns) for read in READERS.values())
    assert cli("verify", folder).code == 0
    records = list(framing.read_records(last := shards_in(folder)[-1]))
    with tf.io.TFRecordWriter(str(last)) as writer:
        for record in reversed(records):
            writer.write(record)
    for reader in ("shuffled", "columns"):
        with pytest.raises(ScitfdsError, match="another build"):
            READERS[reader](folder)


@pytest.mark.parametrize(
    ("step", "file"), [("shards.gather_checksums", "*.sums"), ("run._write_info", SUMS)]
)
def test_a_resumed_build_does_not_trust_damaged_sums(tmp_path, monkeypatch, step, file):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"scitfds.building.{step}", interrupted)
        build(tmp_path, values("long", 0))
    flip(min(tmp_path.rglob(file)), -1)
    folder = build(tmp_path, values("long", 0))
    assert (folder / SUMS).read_bytes() == file_by_the_manual(shards_in(folder))


@pytest.mark.parametrize("most_tags", [0, 77, 999])
def test_tiny_records_in_any_order_whether_or_not_their_group_is_known(
    tmp_path, monkeypatch, most_tags
):
    monkeypatch.setattr(indexing, "_MOST_TAGS", most_tags)
    rng = np.random.default_rng(most_tags)
    rows = [{"text": "x" * (2000 if n == 9 else rng.integers(60))} for n in range(200)]
    made = builders.make(tmp_path, {"text": tfds.features.Text()}, {"train": rows})
    folder = tmp_path / builders.prepare(made, num_shards=3).info.full_name
    records = [record for path in shards_in(folder) for record in framing.read_records(path)]
    selection = select(open_records(folder), "train")
    for _ in range(50):
        runs = (
            range(n, min(200, n + rng.choice([1, 1, 2, 30]))) for n in rng.integers(200, size=6)
        )
        indices = np.array([*itertools.chain(*runs)])
        assert selection.read(indices).as_bytes() == [records[n] for n in indices]
    content = (shard := shards_in(folder)[0]).read_bytes()
    for place in range(0, 16 + len(records[0])):
        flip(shard, place)
        with pytest.raises(ScitfdsError, match=r"record 0 (is|has a) corrupt"):
            selection.read(np.array([5, 0]))
        shard.write_bytes(content)


def test_streamed_statistics_are_tied_too(tmp_path):
    old, new = (
        build(tmp_path / str(n), {"x": np.full((2, 1_100_000), n, "f4")}, 2) for n in (1, 2)
    )
    shutil.copy(shards_in(new)[1], old)
    with pytest.raises(ScitfdsError, match="another build"):
        scitfds.statistics(old)


@pytest.mark.parametrize("kind", KINDS)
def test_any_part_of_a_record(pairs, kind, tmp_path):
    rng, folder = np.random.default_rng(0), pairs[kind][0]
    records = [record for path in shards_in(folder) for record in framing.read_records(path)]
    records = records[5:] + records[:7]
    for cache in (None, CacheFolder.of(tmp_path, None)):
        selection = select(open_records(folder), "train[5:]+train[:7]", cache)
        for count in (0, 1, 300):
            indices = rng.integers(len(records), size=count)
            starts = rng.integers(len(records[0]) + 9, size=count) * rng.integers(2, size=count)
            stops = np.maximum(0, starts - 2 + (2 ** rng.uniform(0, 16, count)).astype(int))
            expected = [records[n][a:b] for n, a, b in zip(indices, starts, stops, strict=True)]
            assert read_parts(selection, indices, starts, stops).as_bytes() == expected


def test_a_part_is_checked_by_its_own_blocks_alone(pairs, tmp_path, monkeypatch):
    folder = copy_of(pairs["parted"][0], tmp_path / "data")
    record = next(framing.read_records(shard := shards_in(folder)[0]))
    flip(shard, 3 * 4096)
    selection, sizes, local = select(open_records(folder), "train"), [], LocalStore.local
    monkeypatch.setattr(LocalStore, "local", lambda s, r: sizes.extend(r.sizes) or local(s, r))

    def part(start, stop):
        return read_parts(selection, *np.array([[0], [start - 12], [stop - 12]])).as_bytes()[0]

    assert part(9000, 3 * 4096) == record[9000 - 12 : 3 * 4096 - 12]
    assert sizes[-1:] == [4096]
    for bounds in ((9000, 3 * 4096 + 1), (4 * 4096 - 1, 20_000)):
        with pytest.raises(ScitfdsError, match="record 0 does not match"):
            part(*bounds)


def test_verify_names_the_file(pairs, tmp_path, cli):
    folder = copy_of(pairs["parted"][0], tmp_path / "data")
    flip(folder / SUMS, -1)
    assert cli("verify", folder).out == f"{folder / SUMS}: altered\n"
