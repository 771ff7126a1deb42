import json
import subprocess

import numpy as np
import pytest


class Probe:
    """The grammar engine, through tests/grammar/probe.cpp."""

    def __init__(self, *command):
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, command, argument=""):
        print(command, argument, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def compile(self, kind, text):
        return self.ask(kind, text.encode().hex())

    def check(self, text):
        return self.ask("check", text.encode().hex())

    def allowed(self):
        words = np.array(self.ask("mask").split(), dtype="<u4")
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()


@pytest.fixture
def start_probe(binary, tmp_path):
    """Starts a probe on a vocabulary of ids to bytes, or else on World's."""
    program = binary.parent / "tests/grammar_probe"
    started = []

    def start(vocabulary=None):
        file = tmp_path / "vocabulary.json"
        file.write_text(json.dumps({i: list(piece) for i, piece in (vocabulary or {}).items()}))
        started.append(Probe(program, file) if vocabulary else Probe(program))
        return started[-1]

    yield start
    for probe in started:
        probe.process.communicate()
        assert probe.process.returncode == 0
