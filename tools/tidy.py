"""Runs clang-tidy on C++ files, skipping those that have passed before with the same input.

The input is all that can change the verdict: the tool's version, its configuration, the compiler
flags, and the text of every file that the preprocessor reads. That text is taken whole, since
comments and macros matter to clang-tidy. Run this from the root of the repository.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-19"
COMPILER = "clang++-19"
UNUSED_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Unit:
    """One file with one set of flags."""

    source: Path
    folder: Path
    flags: tuple[str, ...]


def run(*command: str | Path, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )


def read_units(database: Path) -> list[Unit]:
    units = []
    for entry in json.loads(database.read_text()):
        if not entry["file"].endswith(".cpp"):
            continue
        flags = shlex.split(entry["command"])[1:]
        for option in ("-o", "-c"):
            at = flags.index(option)
            del flags[at : at + 2]
        units.append(Unit(Path(entry["file"]).resolve(), Path(entry["directory"]), tuple(flags)))
    return units


def units_of(source: Path, compiled: list[Unit]) -> list[Unit]:
    """A file that this build leaves out, such as a stub, takes its nearest neighbour's flags."""
    own = [unit for unit in compiled if unit.source == source]
    if own:
        return own
    nearest = max(
        compiled,
        key=lambda unit: (len(os.path.commonpath([unit.source, source])), -len(unit.source.parts)),
    )
    return [Unit(source, nearest.folder, nearest.flags)]


def latest_first(sources: list[str]) -> list[str]:
    """Puts uncommitted and lately committed files first, as the likeliest to fail."""
    changed = run("git", "diff", "--name-only", "HEAD").stdout.splitlines()
    changed += run("git", "log", "--name-only", "--format=").stdout.splitlines()
    rank = {name: i for i, name in enumerate(dict.fromkeys(changed))}
    return sorted(sources, key=lambda name: rank.get(name, -1))


@cache
def tool_version() -> str:
    # Later lines name the processor, which makes no difference.
    return run(TIDY, "--version").stdout.partition("\n")[0]


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def fingerprint(unit: Unit) -> str | None:
    """The same in any clone. None if the file cannot be preprocessed."""
    rule = run(COMPILER, *unit.flags, "-w", "-M", unit.source, folder=unit.folder)
    if rule.returncode != 0:
        return None
    inputs = [unit.folder / name for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]]
    inputs += filter(Path.is_file, (folder / ".clang-tidy" for folder in unit.source.parents))
    parts = [tool_version(), *unit.flags, *(f"{path} {digest(path)}" for path in inputs)]
    return hashlib.sha256("\n".join(parts).replace(str(Path.cwd()), "").encode()).hexdigest()


def check(unit: Unit, passes: Path) -> bool:
    key = fingerprint(unit)
    if key is None or not (passes / key).exists():
        start = time.monotonic()
        result = run(TIDY, "--quiet", unit.source, "--", *unit.flags, folder=unit.folder)
        report = f"{os.path.relpath(unit.source)}: {time.monotonic() - start:.0f} s"
        findings = f", FAILED\n{result.stdout}{result.stderr}" if result.returncode != 0 else ""
        # One write, so that the reports of two threads do not mix.
        print(f"{report}{findings}\n", end="", flush=True)
        if findings:
            return False
    if key is not None:
        (passes / key).touch()
    return True


def forget_unused(passes: Path) -> None:
    for entry in passes.iterdir():
        if time.time() - entry.stat().st_mtime > UNUSED_SECONDS:
            entry.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a finished build with tests")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are recorded")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("sources", nargs="+")
    args = parser.parse_args()

    database = args.build / "compile_commands.json"
    if not database.is_file():
        parser.error(f"{database} does not exist. Run ./test.sh first.")
    compiled = read_units(database)
    units = [
        unit
        for name in latest_first(args.sources)
        for unit in units_of(Path(name).resolve(), compiled)
    ]
    args.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = list(pool.map(lambda unit: check(unit, args.cache), units))
    forget_unused(args.cache)
    print(f"clang-tidy found {sum(verdicts)} of {len(verdicts)} files clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
