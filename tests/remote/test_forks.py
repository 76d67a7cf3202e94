"""Children of a process that reads from a server. SCITFDS_FORKS=1000 makes it a long run."""

import os
import subprocess
import sys

SCRIPT = """
import gc, os, signal, sys, threading, warnings
import scitfds
warnings.simplefilter("ignore")
where, count = {"data_dir": sys.argv[1], "memory_budget": 1 << 18}, int(sys.argv[2])

def opened():
    batches = iter(scitfds.batches("medium", batch_size=10, **where))
    assert next(batches)["id"][0] == 0
    return batches

def keep_busy():
    while not done.is_set():
        source[3]

opened(), gc.freeze(), gc.disable()
done = threading.Event()
source = scitfds.data_source("medium", data_dir=sys.argv[1])
threading.Thread(target=keep_busy).start()
codes = []
for number in range(count):
    dropped = [opened()]
    dropped.append(dropped)
    del dropped
    kept = opened() if number % 4 == 0 else None
    if not (child := os.fork()):
        signal.alarm(60)
        gc.collect()
        if kept:
            assert [int(batch["id"][0]) for batch in kept] == [10, 20, 30, 40, 50]
        if number % 8 == 0:
            opened(), gc.collect()
            sys.exit(0)
        os._exit(0)
    codes.append(os.waitpid(child, 0)[1])
    gc.collect()
done.set()
print(codes.count(0))
"""


def test_children_collect_garbage_and_read_on(nginx):
    count = os.environ.get("SCITFDS_FORKS", "16")
    command = [sys.executable, "-c", SCRIPT, f"http://127.0.0.1:{nginx}/data", count]
    done = subprocess.run(command, capture_output=True, text=True)  # until all helpers have ended
    assert (done.stdout.strip(), done.stderr) == (count, "")
