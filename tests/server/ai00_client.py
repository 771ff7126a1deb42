"""A folder laid out as ai00_server's, and a client of the server that runs in it."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import serving
from tensors import write_safetensors

ROOT = Path(__file__).resolve().parents[2]
CONFIG = "assets/configs/Config.toml"
# On the CPU, equal requests give equal bits.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "VK_ICD_FILENAMES": "none", "VK_DRIVER_FILES": "none"}
PROMPT = "A computer is"
ANSWER = " a machine for performing calculations automatically."
GREEDY = {"sampler": {"type": "Nucleus", "top_k": 1, "presence_penalty": 0, "frequency_penalty": 0}}
ENDLESS = {"prompt": "a", "bias": {"0": -1000}, "stop": None, "max_tokens": 30000}
TUNED_ID = "6a9c60a4-0f4c-40b1-a31f-987f73e20315"
OTHER_ID = "0b1e7c52-97d3-4c0a-8f65-3d2a1e9b7c44"
DEMO = "[model]\nname = 'demo.pth'\nprecision = 'Fp32'\n"
TUNED = f"[[state]]\npath = 'tuned.state'\nid = '{TUNED_ID}'\n"
LOCAL_ADMIN = "[listen]\nforce_pass = true\n"


def tuned_matrices():
    """For the demo model, as [layer, head, key, value]."""
    return np.random.default_rng(1).normal(size=(4, 4, 64, 64)).astype("<f2").astype("<f4")


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def lay_out(folder):
    for name in ("models", "configs", "tokenizer", "www/plugins", "unzip/out"):
        (folder / "assets" / name).mkdir(parents=True)
    models = folder / "assets/models"
    shutil.copy(ROOT / "assets/demo.pth", models)
    shutil.copy(ROOT / "assets/demo.pth", models / "other.pth")
    write_safetensors(
        models / "tuned.state",
        {f"blocks.{i}.att.time_state": x.astype("<f2") for i, x in enumerate(tuned_matrices())},
    )


class Reply(serving.Reply):
    @property
    def text(self):
        return self.body.decode()

    def ok(self):
        assert self.status == 200, self.text
        return json.loads(self.text) if self.text else None

    def refusal(self, status):
        assert self.status == status, self.text
        error = json.loads(self.text)["error"]
        assert list(error) == ["code", "name", "brief", "cause"]
        assert error["code"] == status
        return error["cause"]

    def chunks(self):
        assert self.headers["Content-Type"].startswith("text/event-stream"), self.text
        *events, done, rest = self.text.split("\n\n")
        assert (done, rest) == ("data:[DONE]", "")
        assert all(event.startswith("data:{") for event in events)
        return [json.loads(event[5:]) for event in events]


def contents(chunks):
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    return [delta["content"] for delta in deltas if "content" in delta]


class Client:
    def __init__(self, server):
        self.server = server

    def send(self, path, body=None, headers=None, method=None):
        """Returns the connection, without waiting for the response."""
        method = method or ("GET" if body is None else "POST")
        return self.server.send(method, path, body, headers)

    def call(self, *args, **options):
        return self.receive(self.send(*args, **options))

    @staticmethod
    def receive(connection):
        reply = Reply.of(connection.getresponse())
        connection.close()
        return reply

    def start_stream(self, **fields):
        """Returns the connection and its response, once the first token has come."""
        connection = self.send("/api/oai/completions", ENDLESS | {"stream": True} | fields)
        response = connection.getresponse()
        assert response.readline().startswith(b"data:{")
        assert response.readline() == b"\n"
        return connection, response

    def complete(self, **fields):
        body = {"prompt": PROMPT, "max_tokens": len(ANSWER)} | GREEDY | fields
        return self.call("/api/oai/completions", body)

    def text(self, **fields):
        return self.complete(**fields).ok()["choices"][0]["text"]

    def state(self, text="a", **fields):
        item = self.call("/api/oai/states", {"input": text} | fields).ok()["data"][0]
        return {"data": item["data"], "shape": item["shape"]}

    def info(self):
        return self.call("/api/models/info").ok()


def near(a, b):
    """Whether two states agree within the tolerance of fp32."""
    a, b = np.array(a["data"]), np.array(b["data"])
    return np.abs(a - b).max() <= 1e-4 * np.abs(b).max()
