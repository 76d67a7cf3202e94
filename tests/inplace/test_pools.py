import collections
import itertools
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scitfds
from scitfds import Patches, ScitfdsError, Windows
from scitfds.inplace.taking import Taken
from scitfds.loading.options import Options
from scitfds.loading.order.pools import Pool
from scitfds.loading.order.sampling import Sampler
from scitfds.loading.order.schedule import Schedule

ROWS, CHUNK, WIDTH = 12_000, 20, 256
# Room for over 40 chunks, with which the pool slides, and for fewer.
SLIDING, BLOCK = ROWS * WIDTH * 4 // 8, ROWS * WIDTH * 4 // 30
BUDGETS = pytest.mark.parametrize("budget", [SLIDING, BLOCK], ids=["sliding", "block"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three compressed files, sorted by ten classes. Each value of `x` is its row's number."""
    folder = tmp_path_factory.mktemp("sorted")
    for n, ids in enumerate(np.split(np.arange(ROWS), [5010, 7000])):
        with h5py.File(folder / f"{n}.h5", "w") as file:
            x = np.repeat(ids.astype("f4")[:, None], WIDTH, 1)
            file.create_dataset("x", data=x, chunks=(CHUNK, 64), compression="gzip")
            file.create_dataset("id", data=ids, compression="gzip")
            file["y"], file["size"] = ids * 10 // ROWS, ids * 7 % 100
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    return scitfds.open(folder, per="row")


@pytest.fixture
def decoded(monkeypatch):
    """The examples of which `x` has been decoded."""
    found, read = [], Taken.read

    def noted(self, examples, regions=None):
        values = read(self, examples, regions)
        found.extend(examples.tolist() if "x" in values else ())
        return values

    monkeypatch.setattr(Taken, "read", noted)
    return found


def loader(source, budget, **options):
    """On one thread: with such tiny pools, one that lags would decode some chunks again."""
    return scitfds.batches(
        source,
        **{"batch_size": 64, "shuffle": True, "memory_budget": budget, "threads": 1, **options},
    )


def ids(batches):
    found = []
    for batch in batches:
        assert (batch["x"] == batch["id"][:, None]).all()
        found.append(batch["id"].tolist())
    return found


def flat(lists):
    return [*itertools.chain(*lists)]


def entropy(batches):
    shares = (np.bincount(np.array(some) * 10 // ROWS) / len(some) for some in batches)
    return np.mean([-(p[p > 0] * np.log(p[p > 0])).sum() for p in shares])


@BUDGETS
def test_an_epoch_decodes_each_chunk_once_and_mixes_the_classes(rows, decoded, budget):
    true = ids(loader(rows, 1 << 30))
    assert sorted(decoded) == [*range(ROWS)]
    batches, epochs = loader(rows, budget), []
    for _ in range(2):
        decoded.clear()
        epochs.append(ids(batches))
        assert sorted(flat(epochs[-1])) == [*range(ROWS)]
        assert len(decoded) <= 1.02 * ROWS
        assert entropy(epochs[-1]) > 0.95 * entropy(true)
    assert epochs[0] != epochs[1] and epochs[0] == ids(loader(rows, budget, threads=4))
    assert epochs[0] != ids(loader(rows, budget, seed=1))
    together = [{*itertools.combinations(sorted(epoch[0]), 2)} for epoch in epochs]
    assert len(together[0] & together[1]) < 10


def test_the_shuffle_is_the_whole_splits_where_rows_fit_or_are_cheap(rows, folder, tmp_path):
    stored = scitfds.convert(folder, name="a", per="row", keep_order=True, data_dir=tmp_path)
    whole = ids(loader(stored, 1 << 30))
    assert ids(loader(rows, 1 << 30)) == whole
    assert [b["id"].tolist() for b in loader(rows, BLOCK, features=["id", "y"])] == whole
    assert "pool" not in loader(rows, 1 << 30).state_dict()


@BUDGETS
@pytest.mark.parametrize("drop", [False, True])
def test_ranks_decode_each_chunk_once_between_them(rows, decoded, budget, drop):
    each = [ids(loader(rows, budget, rank=n, world_size=7, drop_remainder=drop)) for n in range(7)]
    assert len({*map(len, each)}) == 1
    every = flat(flat(each))
    assert len(every) == len({*every}) == (ROWS // 448 * 448 if drop else ROWS)
    assert len(decoded) <= 1.05 * ROWS


@BUDGETS
def test_resuming_reads_only_the_current_pool(rows, decoded, budget):
    whole, first = ids(loader(rows, budget, epochs=2)), loader(rows, budget, epochs=2)
    begun = ids(itertools.islice(first, 250))
    state = first.state_dict()
    for more in (1, 2, 1000):
        second = loader(rows, more * budget, epochs=2, prefetch=0)
        second.load_state_dict(state)
        second = pickle.loads(pickle.dumps(second))
        decoded.clear()
        steps = iter(second)
        following = ids([next(steps)])
        assert len(decoded) <= 2 * state["pool"] < ROWS / 5, "a step may span two pools"
        assert begun + following + ids(steps) == whole
    with pytest.raises(ScitfdsError, match="memory_budget"):
        loader(rows, budget * 9 // 10).load_state_dict(state)
    with pytest.raises(ScitfdsError, match="world_size"):
        loader(rows, budget, batch_size=32, rank=0, world_size=2).load_state_dict(state)


@BUDGETS
def test_subsets_slices_and_weights(rows, decoded, budget):
    subset = np.random.default_rng(0).integers(0, ROWS, 9000)
    assert sorted(flat(ids(loader(rows, budget, subset=subset)))) == sorted(subset)
    assert len(decoded) <= 1.05 * ROWS
    found = ids(loader(rows, budget, split="train[7003:]+train[10:4000]"))
    assert sorted(flat(found)) == [*range(10, 4000), *range(7003, ROWS)]
    weights = np.where(np.arange(ROWS) < 40, 300, 1)
    decoded.clear()
    found = ids(loader(rows, budget, weights=weights))
    assert len(decoded) <= 1.6 * ROWS
    assert sorted(flat(found)) == sorted(flat(ids(loader(rows, 1 << 30, weights=weights))))
    heavy = [np.mean(np.array(some) < 40) for some in found]
    assert np.quantile(heavy, 0.1) > 0.25 and np.quantile(heavy, 0.9) < 0.75


@BUDGETS
def test_buckets_within_pools(rows, decoded, budget):
    found = ids(loader(rows, budget, bucket="size", batch_size=16))
    assert sorted(flat(found)) == [*range(ROWS)] and len(decoded) <= 1.05 * ROWS
    assert np.median([np.ptp(np.array(some) * 7 % 100) for some in found]) < 15


def test_windows_and_patches_within_pools(rows, decoded):
    options = {
        "windows": Windows(3, 1, lead=2, time=False, within=False),
        "patches": Patches(8, per_example=2),
    }
    starts = collections.Counter()
    for batch in loader(rows, SLIDING, **options):
        first = batch["past"]["id"][:, :1]
        assert (batch["past"]["x"] == (first + np.arange(3))[..., None]).all()
        assert (batch["future"]["x"] == first[..., None] + 4).all()
        starts.update(first.ravel().tolist())
    assert len(starts) == ROWS - 3 * 4 and {*starts.values()} == {2}
    assert len(decoded) <= 2.2 * ROWS


@pytest.mark.parametrize("budget", [BLOCK, BLOCK // 5])
def test_in_order_each_chunk_is_decoded_once(rows, decoded, budget):
    assert flat(ids(loader(rows, budget, shuffle=False, batch_size=7))) == [*range(ROWS)]
    assert len(decoded) <= 1.05 * ROWS


def test_too_few_chunks_to_mix_are_refused(rows):
    with pytest.raises(
        ScitfdsError, match=r"too few of those to mix.*scitfds convert .* --per row"
    ):
        loader(rows, BLOCK // 3)


@BUDGETS
def test_a_mixture_of_stored_and_compressed_rows(rows, folder, tmp_path, budget):
    stored = scitfds.convert(folder, name="a", per="row", data_dir=tmp_path)
    assert sorted(flat(ids(loader([stored, rows], budget)))) == sorted([*range(ROWS)] * 2)
    batches = loader({stored: 1, rows: 3}, budget, origin=True)
    names = collections.Counter(flat(batch["origin_file"] for batch in batches))
    assert 0.22 < sum(n for name, n in names.items() if name.startswith(b"a/")) / 2 / ROWS < 0.28


@pytest.mark.parametrize("seed", range(60))
def test_any_pool_gives_every_chosen_example_once(seed):
    rng = np.random.default_rng(seed)
    edges = np.unique([0, *rng.integers(1, 3000, rng.integers(1, 900)), 3000])
    pool = Pool(int(np.diff(edges).max() * rng.integers(10, 70)), edges, np.diff(edges))
    chosen = np.sort(rng.integers(0, 3000, rng.choice([1, 30, 200, 5000])))
    world, lengths = int(rng.integers(1, 6)), rng.random(3000, "f4") if seed % 2 else None
    options, found = {"batch_size": int(rng.integers(1, 40)), "shuffle": True, "seed": seed}, []
    for rank in range(world):
        own = Options(rank=rank, world_size=world, **options)
        schedule = Schedule(len(chosen), own, Sampler(len(chosen), chosen), lengths, pool)
        steps = range(schedule.steps_per_epoch, 2 * schedule.steps_per_epoch)
        found.append(schedule.draw(steps).examples.tolist())
        some = steps[len(steps) // 2 :][:3]
        first = schedule.draw(steps).bounds[len(steps) // 2]
        assert (part := schedule.draw(some).examples.tolist()) == found[-1][first:][: len(part)]
    assert sorted(flat(found)) == chosen.tolist()


@pytest.mark.parametrize("budget", [SLIDING, 1 << 30])
@pytest.mark.parametrize("shuffle", [False, True])
def test_labels_in_one_chunk_are_held_apart(tmp_path, decoded, monkeypatch, budget, shuffle):
    monkeypatch.setattr("scitfds.loading.supply.MOST_CALL_BYTES", 1 << 20)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        x = np.repeat(np.arange(ROWS, dtype="f4")[:, None], WIDTH, 1)
        file.create_dataset("x", data=x, chunks=(CHUNK, WIDTH), compression="gzip")
        file.create_dataset("id", data=np.arange(ROWS), chunks=(ROWS,), compression="gzip")
    batches = loader(scitfds.open(tmp_path), budget, shuffle=shuffle, prefetch=0)
    assert sorted(flat(ids(batches))) == [*range(ROWS)] and len(decoded) <= 1.02 * ROWS


@pytest.mark.parametrize("shuffle", [False, True])
def test_text_and_lists_of_uneven_length(tmp_path, shuffle):
    sizes = np.where(np.arange(6000) % 1500 < 100, 1, np.arange(6000) % 400)
    columns = {
        "id": range(6000),
        "text": ["é" * n for n in sizes],
        "list": [*map(np.arange, sizes)],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=50)
    batches, found = loader(scitfds.open(tmp_path), 3 << 20, shuffle=shuffle), []
    assert ("pool" in batches.state_dict()) == shuffle
    for batch in batches:
        for n, text, values in zip(batch["id"], batch["text"], batch["list"], strict=True):
            assert (text.decode(), values.tolist()) == ("é" * sizes[n], [*range(sizes[n])])
            found.append(n)
    assert sorted(found) == [*range(6000)]
