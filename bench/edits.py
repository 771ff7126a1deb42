"""Writes real edits for bench_speculation: files of this repository before and after its commits.

    python3 bench/edits.py FOLDER [--count N] [--revision COMMIT]

It takes a seeded sample of all the changes that commits made to a file of code or prose.
"""

import argparse
import random
import subprocess
from pathlib import Path

SUFFIXES = {".cpp", ".hpp", ".h", ".cu", ".cuh", ".wgsl", ".py", ".js", ".sh", ".md"}


def git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parent.parent)


def changes(revision: str) -> list[tuple[str, str]]:
    """The blobs before and after each change."""
    log = git(
        "log", "--no-merges", "--diff-filter=M", "--raw", "--no-abbrev", "--format=", revision
    )
    rows = [line.split(maxsplit=5) for line in log.decode().splitlines() if line]
    return [
        (row[2], row[3]) for row in rows if row[2] != row[3] and Path(row[5]).suffix in SUFFIXES
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--revision", default="2a8308e")
    arguments = parser.parse_args()
    found = changes(arguments.revision)
    random.Random(1).shuffle(found)
    arguments.folder.mkdir(parents=True)
    for number, blobs in enumerate(found[: arguments.count]):
        for kind, blob in zip(("before", "after"), blobs, strict=True):
            (arguments.folder / f"{number}.{kind}").write_bytes(git("cat-file", "blob", blob))
    print(f"{min(arguments.count, len(found))} of {len(found)} edits")


if __name__ == "__main__":
    main()
