"""A Valkey or Redis server of a test's own, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import threading

import pytest
from serving import wait_until


def program(*names):
    """The first of these programs that is installed."""
    path = os.environ["PATH"] + os.pathsep + "/usr/sbin"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    return found or pytest.skip(f"needs {names[0]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Store:
    def __init__(self, folder, *flags):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [program("valkey-server", "redis-server"), "--bind", "127.0.0.1"]
        self.command += ["--port", str(self.port), "--save", "", "--dir", str(folder), *flags]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)

        def listens():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __call__(self, *words):
        """The lines that its own client prints."""
        command = [program("valkey-cli", "redis-cli"), "-p", str(self.port), *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    def entries(self):
        return [key for key in self("KEYS", "godwit:*") if len(key) > 64]


@contextlib.contextmanager
def relay(store, before):
    """Gives another address of the store. `before` sees what clients send, ahead of the store."""

    def pass_on(source, target, watch):
        with contextlib.suppress(OSError), source, target:
            while data := source.recv(1 << 20):
                watch(data)
                target.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", store.port))
                for way in ((client, server, before), (server, client, len)):
                    threading.Thread(target=pass_on, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
