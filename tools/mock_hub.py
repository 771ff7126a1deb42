"""The part of Hugging Face's protocol that a download needs, on a loopback port."""

import contextlib
import functools
import hashlib
import json
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

COMMIT = "c" * 40


@functools.cache
def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def mock_hub(root: Path) -> Iterator[str]:
    """Serves each folder root/OWNER/REPO as that repository, and gives the endpoint."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            listing = re.fullmatch(r"/api/models/([^/]+/[^/]+)/revision/main", self.path)
            download = re.fullmatch(r"/([^/]+/[^/]+)/resolve/\w+/(.+)", self.path)
            if listing and listing[1] in repositories:
                siblings = [{"rfilename": name} for name in repositories[listing[1]]]
                body = json.dumps({"sha": COMMIT, "siblings": siblings}).encode()
                self.begin(len(body), hashlib.sha256(body).hexdigest())
                self.wfile.write(body)
            elif download and download[2] in repositories.get(download[1], []):
                path = root / download[1] / download[2]
                self.begin(path.stat().st_size, sha256_of(path))
                if self.command == "GET":
                    with path.open("rb") as file:
                        self.connection.sendfile(file)
            else:
                self.send_error(404)

        do_HEAD = do_GET

        def begin(self, size: int, checksum: str) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(size))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{checksum}"')
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    repositories = {
        str(folder.relative_to(root)): [
            str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()
        ]
        for folder in root.glob("*/*")
    }
    # A client would give up on a hub that stays silent while it hashes gigabytes.
    with ThreadPoolExecutor() as pool:
        list(pool.map(sha256_of, filter(Path.is_file, root.rglob("*"))))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
