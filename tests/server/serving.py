"""A running `godwit serve`, and the plainest client for it."""

import http.client
import importlib.util
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

PATIENCE = 120  # Seconds. Only a failing test waits so long.
DEVICE = os.environ.get("GODWIT_TEST_DEVICE", "cpu")
# The tests look for cached states on the host, where the CPU keeps them.
ON_DEVICE = ("--device", DEVICE, "--device-cache-bytes", 0)
# On these, equal requests give equal answers, and on the CPU equal bits.
EXACT = (*ON_DEVICE, "--precision", "fp32", "--threads", 1)
ENDLESS = {"prompt": "A", "max_tokens": 32768, "ignore_eos": True}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def require(package):
    """Imports a package of tests/requirements.txt. Only CI must have it."""
    if os.environ.get("CI") == "true":
        assert importlib.util.find_spec(package), f"{package} is not installed"
    return pytest.importorskip(package)


def ask(text):
    return [{"role": "user", "content": text}]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    def json(self):
        return json.loads(self.body)

    def events(self):
        """The JSON of each event of a stream."""
        lines = re.findall(rb"^data: ?(.*)$", self.body, re.MULTILINE)
        return [json.loads(line) for line in lines if line != b"[DONE]"]


class Server:
    def __init__(self, command, folder, environment, ready=True, **options):
        self.folder = folder
        self.tls = None  # The client's SSLContext, for a server that has TLS.
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=log,
                **options,
            )
        try:
            self.url = self.wait_for_log(r'Listening on ([^\s"]+)["\n]')[1]
            self.host, self.port = urlsplit(self.url).hostname, urlsplit(self.url).port
            if ready:
                found = self.wait_for_log("Serving |Cannot load")
                assert found[0] == "Serving ", self.log()
        except BaseException:
            self.stop()
            raise

    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for_log(self, pattern):
        def search():
            running = self.process.poll() is None
            found = re.search(pattern, self.log())
            assert found or running, self.log()
            return found

        return wait_until(search)

    def stop(self):
        """Returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def socket(self):
        return socket.create_connection((self.host, self.port), PATIENCE)

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(
                self.host, self.port, timeout=PATIENCE, context=self.tls
            )
        return http.client.HTTPConnection(self.host, self.port, timeout=PATIENCE)

    def send(self, method, path, body=None, headers=None):
        """Gives the connection, with the response yet to be read. Bytes are sent as they are."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = self.connect()
        kind = {} if body is None else {"Content-Type": "application/json"}
        connection.request(method, path, body, kind | (headers or {}))
        return connection

    def request(self, method, path, body=None, headers=None):
        connection = self.send(method, path, body, headers)
        try:
            return Reply.of(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def call(self, path, **body):
        """Posts, and gives the JSON of a 200, or the events if it is a stream."""
        reply = self.post(path, body)
        assert reply.status == 200, reply.body
        return reply.events() if body.get("stream") else reply.json()

    def metric(self, name):
        text = self.get("/metrics").body.decode()
        found = re.search(f"^godwit_{re.escape(name)} (\\S+)$", text, re.MULTILINE)
        assert found, text
        return float(found[1])

    def wait_for_metric(self, name, value):
        wait_until(lambda: self.metric(name) == value)
