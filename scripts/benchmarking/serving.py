"""nginx on loopback, and a proxy that makes it seem far away."""

import contextlib
import fcntl
import getpass
import math
import os
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

LOOPBACK = "127.0.0.1"
_PIPE_BYTES = 1 << 20


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in taken]


@contextlib.contextmanager
def running(command: Sequence[object]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def nginx(root: Path, listen: str = "", settings: str = "") -> Iterator[int]:
    """Serves a folder as it is, without listings. Yields the port."""
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as work:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        Path(work, "conf").write_text(f"""
            daemon off; master_process off; user {getpass.getuser()}; pid {work}/pid;
            events {{ worker_connections 1024; }}
            http {{
                access_log off; log_not_found off; sendfile on; keepalive_requests 100000;
                {" ".join(f"{kind}_temp_path {work};" for kind in kinds)}
                server {{ listen {LOOPBACK}:{port} {listen}; root "{root}"; {settings} }}
            }}
        """)
        with running(["nginx", "-e", "stderr", "-c", f"{work}/conf"]) as process:
            while not Path(work, "pid").exists():  # it listens before it writes that
                if process.poll() is not None:
                    raise RuntimeError("nginx did not start")
                time.sleep(0.01)
            yield port


@contextlib.contextmanager
def delayed(port: int, seconds: float, bytes_a_second: float = math.inf) -> Iterator[int]:
    """Holds each request back. Replies pass inside the kernel, so that they cost little."""
    link, free_at = threading.Lock(), 0.0

    def wait_for_the_link(size: int) -> None:
        nonlocal free_at
        with link:
            free_at = mine = max(free_at, time.monotonic()) + size / bytes_a_second
        if (wait := mine - time.monotonic()) > 0:
            time.sleep(wait)

    def pass_replies(server: socket.socket, client: socket.socket) -> None:
        out, into = os.pipe()
        fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        with open(out), open(into, "w"), contextlib.suppress(OSError):
            while left := os.splice(server.fileno(), into, _PIPE_BYTES):
                wait_for_the_link(left)
                while left:
                    left -= os.splice(out, client.fileno(), left)
            client.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((LOOPBACK, port)) as server:
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                replies = threading.Thread(target=pass_replies, args=(server, self.request))
                replies.start()
                with contextlib.suppress(OSError):
                    while request := self.request.recv(1 << 16):
                        time.sleep(seconds)
                        server.sendall(request)
                with contextlib.suppress(OSError):
                    server.shutdown(socket.SHUT_RDWR)
                replies.join()

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 256

    with Server((LOOPBACK, 0), Relay) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
