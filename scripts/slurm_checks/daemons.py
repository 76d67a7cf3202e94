"""A SLURM of one node, with all its files in one folder."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# The node claims more cores and memory than it may have, so that several small jobs run at once.
_CONFIGURATION = """\
ClusterName=check
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
LaunchParameters=use_interactive_step
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
"""
PATIENCE_SECONDS = 300


class CheckFailed(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise CheckFailed(otherwise)


def output_of(*command: str | Path) -> str:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    output = (done.stdout + done.stderr).strip()
    require(done.returncode == 0, f"{command[0]} failed: {output}")
    return output


def wait_until(holds: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        require(time.monotonic() < deadline, f"Gave up waiting until {what}.")
        time.sleep(0.2)


@contextlib.contextmanager
def _daemon(*command: str) -> Iterator[None]:
    quiet = subprocess.DEVNULL  # each has a log
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def slurm(folder: Path) -> Iterator[None]:
    """Inside, SLURM's commands reach this cluster."""
    folder.mkdir()
    host, configuration = socket.gethostname().partition(".")[0], folder / "slurm.conf"
    configuration.write_text(_CONFIGURATION.format(host=host, folder=folder))
    os.environ["SLURM_CONF"] = str(configuration)
    for path in folder.parent, folder:
        path.chmod(0o711)  # munged wants a socket that every user can reach
    output_of("mungekey", "--create", f"--keyfile={folder}/munge.key")
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    with _daemon("munged", "--foreground", f"--socket={folder}/munge.socket", *files):
        wait_until((folder / "munge.socket").exists, "munged listens")
        with _daemon("slurmctld", "-D"), _daemon("slurmd", "-D"):
            wait_until(lambda: output_of("sinfo", "-h", "-o%T") == "idle", "the node is idle")
            yield
