"""A `godwit serve` on loopback for a benchmark, and what it uses."""

import http.client
import json
import re
import subprocess
import threading
from collections import deque
from pathlib import Path
from typing import Any, Self


class Served:
    def __init__(self, binary: Path, *flags: object, folder: Path | None = None) -> None:
        device = [] if "--device" in flags else ["--device", "cpu"]
        command = [binary.resolve(), "serve", "--port", "0", "--until-eof", *device, *flags]
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stderr=subprocess.PIPE, cwd=folder
        )
        assert self.process.stderr
        log = ""
        for line in self.process.stderr:
            log += line.decode()
            if "Serving " in log and (found := re.search(r"Listening on \S+:(\d+)", log)):
                self.port = int(found[1])
                # The rest of the log is read and thrown away.
                threading.Thread(target=deque, args=(self.process.stderr, 0), daemon=True).start()
                return
        raise SystemExit(log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        if self.process.wait() != 0:
            raise SystemExit(f"the server ended with {self.process.returncode}")

    def send(
        self, path: str, body: object = None, key: str = "", method: str = "GET"
    ) -> http.client.HTTPConnection:
        """With a body, it is a POST."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        if body is None:
            connection.request(method, path, headers=headers)
        else:
            connection.request(
                "POST", path, json.dumps(body), headers | {"Content-Type": "application/json"}
            )
        return connection

    def ask(
        self, path: str, body: object = None, key: str = "", method: str = "GET"
    ) -> tuple[int, bytes]:
        connection = self.send(path, body, key, method)
        try:
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def fetch(self, path: str, body: object = None, key: str = "") -> bytes:
        status, content = self.ask(path, body, key)
        if status != 200:
            raise RuntimeError(f"{path} gave {status}: {content[:300]!r}")
        return content

    def call(self, path: str, body: object, key: str = "") -> Any:
        return json.loads(self.fetch(path, body, key))

    def memory(self, field: str = "RssAnon") -> float:
        """In MB."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def seconds(self) -> float:
        """Of processor time so far."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9
