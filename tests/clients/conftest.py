"""A server for each test, and the worker processes that some tests run against it."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from waiting import wait_until

PORT_ATTEMPTS = 5


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(process, log):
    """Waits for the server's own word, since another program may have taken the port."""
    wait_until(lambda: "Ready to accept" in log.read_text() or process.poll() is not None)
    return process.poll() is None


@pytest.fixture
def start_server(tmp_path):
    """Runs the binary that SHARDINE_SERVER names on a file. Gives the process and its port."""
    binary = Path(os.environ["SHARDINE_SERVER"]).resolve()
    servers = []

    def start(lines="", options=()):
        folder = tmp_path / f"server{len(servers)}"
        folder.mkdir()
        log = folder / "server.log"
        for _ in range(PORT_ATTEMPTS):
            port = free_port()
            (folder / "server.conf").write_text(f"port {port}\nbind 127.0.0.1\n{lines}\n")
            command = [binary, "server.conf", *options]
            with log.open("w") as output:
                servers.append(subprocess.Popen(command, cwd=folder, stdout=output, stderr=output))
            if is_listening(servers[-1], log):
                return servers[-1], port
        pytest.fail(f"the server did not start:\n{log.read_text()}")

    yield start
    for server in servers:
        server.kill()
        server.wait()


@pytest.fixture
def url(start_server, tmp_path):
    """The address of a new server."""
    server, port = start_server()
    yield f"redis://127.0.0.1:{port}"
    assert server.poll() is None, (tmp_path / "server0" / "server.log").read_text()


@pytest.fixture
def client(url):
    with redis.from_url(url) as connection:
        yield connection


@pytest.fixture
def run_module(url, tmp_path):
    """Starts `python -m ...` with this folder importable, and the server's address in REDIS_URL."""
    environment = os.environ | {"REDIS_URL": url, "PYTHONPATH": str(Path(__file__).parent)}
    processes = []

    def start(*args):
        command = [sys.executable, "-m", *args]
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
