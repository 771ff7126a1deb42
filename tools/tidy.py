"""Runs clang-tidy on C++ files, skipping those that have passed before with the same input.

The input is all that can change the verdict: the tool's version, its configuration, the compiler
flags, and the text of every file that the preprocessor reads. That text is taken whole, since
comments and macros matter to clang-tidy.

Most of clang-tidy's time goes to system headers, so the files of a folder are checked joined into
one. A file that has a finding there is checked again alone, and that verdict counts.

Run this from the root of the repository.
"""

import argparse
import bisect
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

TIDY = "clang-tidy-19"
COMPILER = "clang++-19"
UNUSED_SECONDS = 30 * 24 * 3600
MOST_JOINED = 24
# What a line declares, if it starts in the first column and is no member or macro.
DECLARED = re.compile(
    r"^(?!namespace)(?=[\w\[])[^(={\n]*?(?<![:\w])(\w+)(?:\(| ?[={]| final| : )", re.M
)
INCLUDED = re.compile(r'^#include "(.+)"$', re.M)
FINDING = re.compile(r"^(.+?):(\d+):\d+: (?:fatal )?error: .*\[([^\]]+)\]$", re.M)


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
        if not entry["file"].endswith((".cpp", ".cxx")):
            continue
        flags = shlex.split(entry["command"])[1:]
        for option in ("-o", "-c"):
            at = flags.index(option)
            del flags[at : at + 2]
        sources = [Path(entry["file"])]
        if sources[0].parent.name == "Unity":  # CMake made it of the files that it includes.
            sources = [Path(name) for name in INCLUDED.findall(sources[0].read_text())]
        units += [Unit(each.resolve(), Path(entry["directory"]), tuple(flags)) for each in sources]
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


def batches_of(units: list[Unit]) -> list[list[Unit]]:
    """Groups files of one folder and one set of flags, whose own names do not clash."""
    batches: list[tuple[list[Unit], set[str]]] = []
    for unit in units:
        names = {name for name in DECLARED.findall(unit.source.read_text()) if not name.isupper()}
        for batch, taken in batches:
            alike = (batch[0].source.parent, batch[0].flags) == (unit.source.parent, unit.flags)
            if alike and len(batch) < MOST_JOINED and not names & taken:
                batch.append(unit)
                taken.update(names)
                break
        else:
            batches.append(([unit], names))
    return [batch for batch, _ in batches]


def report(batch: list[Unit], start: float, findings: str = "") -> None:
    names = " ".join([os.path.relpath(batch[0].source), *(unit.source.name for unit in batch[1:])])
    verdict = f", FAILED\n{findings}" if findings else ""
    # One write, so that the reports of two threads do not mix.
    print(f"{names}: {time.monotonic() - start:.0f} s{verdict}\n", end="", flush=True)


def check_alone(unit: Unit) -> bool:
    start = time.monotonic()
    result = run(TIDY, "--quiet", unit.source, "--", *unit.flags, folder=unit.folder)
    report([unit], start, f"{result.stdout}{result.stderr}\n" if result.returncode != 0 else "")
    return result.returncode == 0


def clean_among(batch: list[Unit]) -> list[Unit]:
    if len(batch) == 1:
        return batch if check_alone(batch[0]) else []
    start = time.monotonic()
    first = batch[0]
    texts = [unit.source.read_text() + "\n" for unit in batch]
    config = next(filter(Path.is_file, (folder / ".clang-tidy" for folder in first.source.parents)))
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder) / "joined.cpp"
        joined.write_text("".join(texts))
        options = ["--quiet", f"--config-file={config}", "--checks=-readability-duplicate-include"]
        flags = [*first.flags, "-iquote", str(first.source.parent)]
        result = run(TIDY, *options, joined, "--", *flags, folder=first.folder)
    report(batch, start)
    if result.returncode == 0:
        return batch

    findings = FINDING.findall(result.stdout)
    if not findings or any(check == "clang-diagnostic-error" for _, _, check in findings):
        return clean_among(batch[: len(batch) // 2]) + clean_among(batch[len(batch) // 2 :])
    if any(file != str(joined) for file, _, _ in findings):
        report(batch, start, result.stdout)  # A header's finding is the same from any file.
        return []
    ends = list(accumulate(text.count("\n") for text in texts))
    suspects = {batch[bisect.bisect_left(ends, int(line))] for _, line, _ in findings}
    return [unit for unit in batch if unit not in suspects or check_alone(unit)]


def check(units: list[Unit], passes: Path, jobs: int) -> int:
    """Returns how many are clean."""

    def record(clean: list[Unit]) -> int:
        for key in filter(None, (keys[unit] for unit in clean)):
            (passes / key).touch()
        return len(clean)

    with ThreadPoolExecutor(jobs) as pool:
        keys = dict(zip(units, pool.map(fingerprint, units), strict=True))
        passed = [unit for unit, key in keys.items() if key and (passes / key).exists()]
        batches = batches_of([unit for unit in units if unit not in passed])
        return record(passed) + sum(pool.map(lambda batch: record(clean_among(batch)), batches))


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
    units = list(dict.fromkeys(units))
    clean = check(units, args.cache, args.jobs)
    forget_unused(args.cache)
    print(f"clang-tidy found {clean} of {len(units)} files clean")
    return 0 if clean == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
