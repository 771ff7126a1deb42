"""models, pull, rm and the default model, against a hub on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

FILE = "rwkv7-g1d-0.1b-20260129-ctx8192.pth"
COMMIT = "c" * 40


@pytest.fixture
def online(repository):
    """The environment for a hub whose default model has the demo's weights."""
    weights = (repository / "assets/demo.pth").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            listing = json.dumps({"sha": COMMIT, "siblings": [{"rfilename": FILE}]}).encode()
            body = weights if self.path.endswith(FILE) else listing
            self.send_response(200 if "/BlinkDL/rwkv7-g1/" in self.path else 404)
            self.send_header("Content-Length", len(body))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "*",
        }
        server.shutdown()


def status_of_default(godwit):
    return re.search(
        r"rwkv7-g1-0.1b +\S+ \w+ +(downloaded|on the hub)", godwit("models").stdout.decode()
    )[1]


def test_the_default_model_is_downloaded_once(godwit, online):
    first = godwit("generate", "-p", "x", "-n", 3, env=online).stderr.decode()
    assert "Downloading 7.2 MB" in first
    offline = godwit("generate", "-p", "x", "-n", 3).stderr.decode()
    for log in (first, offline):
        assert FILE in log
        assert "demo model" not in log


def test_pull_list_and_remove(godwit, online):
    assert status_of_default(godwit) == "on the hub"
    assert godwit("pull", "rwkv7-g1-0.1b", env=online).stdout.decode().endswith(FILE + "\n")
    assert status_of_default(godwit) == "downloaded"
    assert b"freeing 7.2 MB" in godwit("rm", "rwkv7-g1-0.1b").stdout
    assert status_of_default(godwit) == "on the hub"


def test_a_short_name_leaves_what_another_program_downloaded(godwit, online):
    path = Path(godwit("pull", "rwkv7-g1-0.1b", env=online).stdout.decode().strip())
    foreign = path.with_name("rwkv7-g1a-0.1b-20250728-ctx4096.pth")
    foreign.write_bytes(b"weights")
    command = godwit("rm", "rwkv7-g1-0.1b").stdout.decode().splitlines()[-1].split()
    assert command == ["godwit", "rm", f"hf:BlinkDL/rwkv7-g1/{foreign.name}"]
    assert foreign.exists()
    assert not path.exists()
    godwit(*command[1:])
    assert not foreign.exists()


def test_what_cannot_be_pulled_or_removed_is_explained(godwit, online):
    assert b"404" in godwit("pull", "hf:nobody/nothing", env=online, status=1).stderr
    assert b"rwkv7-g1-1.5b" in godwit("rm", "rwkv7-g1-1.5b", status=1).stderr
    assert b"part of the program" in godwit("rm", "demo", status=1).stderr
