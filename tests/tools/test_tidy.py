"""Neither the cache of tools/tidy.py nor its joining of files may hide a finding."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TIDY = Path(__file__).resolve().parents[2] / "tools" / "tidy.py"
CONFIG = "{Checks: '-*,modernize-use-nullptr', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}"

pytestmark = pytest.mark.skipif(not shutil.which("clang-tidy-19"), reason="needs clang-tidy-19")


def make_project(root: Path, flags: str = "") -> Path:
    root.mkdir(exist_ok=True)
    (root / ".clang-tidy").write_text(CONFIG)
    (root / "a.hpp").write_text("int* p = 0;  // NOLINT\n#ifdef BAD\nint* q = 0;\n#endif\n")
    (root / "a.cpp").write_text('#include "a.hpp"\ntypedef int Number;\n')
    source = root / "a.cpp"
    command = f"c++ -I{root} {flags} -o a.o -c {source}"
    entry = {"directory": str(root), "file": str(source), "command": command}
    (root / "compile_commands.json").write_text(json.dumps([entry]))
    return root


def tidy(root: Path, *sources: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(TIDY), "--build", ".", "--cache", "../cache"]
    command += sources or ["a.cpp"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)


@pytest.fixture
def passed(tmp_path: Path) -> Path:
    root = make_project(tmp_path.resolve() / "one")
    result = tidy(root)
    assert result.returncode == 0
    assert "a.cpp" in result.stdout
    return root


def test_a_pass_holds_in_another_clone(passed: Path) -> None:
    result = tidy(make_project(passed.parent / "two"))
    assert result.returncode == 0
    assert "a.cpp" not in result.stdout


def test_a_changed_comment_in_a_header_counts_and_failures_are_not_cached(passed: Path) -> None:
    header = passed / "a.hpp"
    header.write_text(header.read_text().replace("NOLINT", ""))
    assert [tidy(passed).returncode, tidy(passed).returncode] == [1, 1]


def test_changed_flags_count(passed: Path) -> None:
    assert "use nullptr" in tidy(make_project(passed, "-DBAD")).stdout


def test_a_changed_configuration_counts(passed: Path) -> None:
    (passed / ".clang-tidy").write_text(CONFIG.replace("nullptr", "using"))
    assert "use 'using'" in tidy(passed).stdout


def test_a_file_outside_the_build_is_checked(passed: Path) -> None:
    (passed / "stub.cpp").write_text("#include <a.hpp>\nint* r = 0;\n")
    assert "use nullptr" in tidy(passed, "stub.cpp").stdout


def write_files(root: Path, *texts: str) -> list[str]:
    names = [f"file{i}.cpp" for i in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        (root / name).write_text(text)
    return names


def test_a_finding_among_joined_files_names_its_own_file_and_line(passed: Path) -> None:
    names = write_files(passed, "int b = 1;\n", "\nint* c = 0;", "int d = 1;\n")
    result = tidy(passed, *names)
    assert result.returncode == 1
    assert "file0.cpp file1.cpp file2.cpp" in result.stdout
    assert "file1.cpp:2:10: error: use nullptr" in result.stdout
    again = tidy(passed, *names)
    assert again.returncode == 1
    assert "file0.cpp" not in again.stdout


def test_a_finding_in_a_header_of_joined_files_fails_them(passed: Path) -> None:
    (passed / "b.hpp").write_text("int* b = 0;\n")
    result = tidy(passed, *write_files(passed, '#include "b.hpp"\n', "int c = 1;\n"))
    assert result.returncode == 1
    assert "b.hpp:1:10" in result.stdout


def test_files_that_cannot_be_joined_are_checked_apart(passed: Path) -> None:
    assert tidy(passed, *write_files(passed, "  int b = 1;\n", "  int b = 2;\n")).returncode == 0
    assert tidy(passed, *write_files(passed, "  int b = 1;\n", "  int* b = 0;\n")).returncode == 1
