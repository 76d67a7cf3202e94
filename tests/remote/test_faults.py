"""Each fault of a server ends in the right data, or in one error with the URL and the cause."""

import collections
import os
import traceback

import pytest

import scitfds
from scitfds import ScitfdsError
from scripts.benchmarking.serving import free_ports
from tests.remote.conftest import build
from tests.remote.servers import IMPATIENT

SECRETS = "hunter2", "Signature"
FAULTS = {
    404: "404 Not Found",
    403: "403 Forbidden",
    503: "503 Service Unavailable",
    "no range": "ignores Range",
    "cut": "cut short",
    "short": "cut short",
    "stall": "timed out",
}


def signed(url):
    return url.replace("://", "://me:hunter2@") + "/data?X-Amz-Signature=hunter2"


def refusal(read):
    with pytest.raises(ScitfdsError) as caught:
        read()
    shown = "".join(traceback.format_exception(caught.value, limit=0))
    assert not any(secret in shown for secret in SECRETS)
    return str(caught.value)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("is_cached", [False, True])
def test_a_lasting_fault_is_one_error(web, fault, is_cached, tmp_path):
    options = {"cache_dir": tmp_path} if is_cached else {"memory_budget": 1 << 20}
    options["storage_options"] = IMPATIENT | {"retry_config": {"max_retries": 0}}
    batches = scitfds.batches("medium", data_dir=signed(web.url), batch_size=9, **options)
    web.fault = lambda *_: fault
    message = refusal(lambda: list(batches))
    assert message.startswith(f"{web.url}/data/medium/1.0.0/medium-train.tfrecord-00000-of-00001: ")
    assert FAULTS[fault] in message
    web.fault = lambda *_: None
    assert sum(len(batch["id"]) for batch in batches) == 60
    kept = b"".join(path.name.encode() + path.read_bytes()[:99] for path in tmp_path.iterdir())
    assert b"hunter2" not in kept


@pytest.mark.parametrize("fault", [503, "cut", "stall"])
def test_a_passing_fault_gives_the_right_data(web, same, fault):
    tries = collections.Counter()

    def at_first(method, path):
        tries[method, path] += 1
        return fault if tries[method, path] == 1 and (fault == 503 or "tfrec" in path) else None

    web.fault = at_first
    same("medium", signed(web.url), storage_options=IMPATIENT)


@pytest.mark.parametrize(
    ("status", "file"),
    [(403, ""), (404, ""), (403, "manifest"), (404, "tfrecord"), (500, "offsets")],
)
def test_a_fault_at_opening(web, status, file):
    web.fault = lambda _, path: status if file in path else None
    where = {"data_dir": signed(web.url), "storage_options": IMPATIENT}
    message = refusal(lambda: scitfds.data_source("medium", **where))
    assert message.startswith(f"{web.url}/data") and f" {status} " in message.replace("(", " ")


def test_mistakes_in_the_address(web):
    assert "hunter2" not in repr(scitfds.data_source("medium", data_dir=signed(web.url)))
    for url, options, cause in [
        (signed(f"http://127.0.0.1:{free_ports(1)[0]}"), IMPATIENT, "no connection"),
        (signed(web.url), {"secret_key": "hunter2hunter2"}, "storage_options"),
        (signed(web.url), "hunter2", "must be a dict"),
        (signed("ftp://127.0.0.1"), None, "Use a folder, or http://"),
    ]:
        where = {"data_dir": url, "storage_options": options}
        assert cause in refusal(lambda: scitfds.data_source("medium", **where))  # noqa: B023


def test_a_corrupt_record_is_refused(own, tmp_path, cli):
    folder, url = own
    build(folder, "rows", 20, 10_000)
    (shard,) = folder.glob("data/rows/1.0.0/*tfrecord*")
    with open(shard, "r+b") as file:
        os.pwrite(file.fileno(), b"broken", 100_000)
    for options in {}, {"memory_budget": 1}, {"cache_dir": tmp_path}:
        batches = scitfds.batches("rows", data_dir=url, batch_size=5, **options)
        assert "record 2 is corrupt" in refusal(lambda: list(batches))  # noqa: B023
    done = cli("verify", "rows", "--data_dir", url)
    assert done.code == 1 and f"{url}/rows/1.0.0/{shard.name}: altered (record 2" in done.out


@pytest.mark.parametrize("rows", [40, 10])
def test_a_dataset_that_is_replaced_during_an_epoch(own, rows):
    folder, url = own
    build(folder, "rows", 40, 300_000)
    for shard in folder.glob("data/rows/1.0.0/*tfrecord*"):
        os.utime(shard, (1e9, 1e9))  # nginx tells files apart by their size and their second
    batches = iter(scitfds.batches("rows", data_dir=url, batch_size=1, threads=1, prefetch=0))
    next(batches)
    build(folder, "rows", rows, 300_000, seed=1, overwrite=True)
    assert "was replaced" in refusal(lambda: list(batches))
