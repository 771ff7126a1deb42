"""run.sh, on a tiny stand-in for the project and with stand-ins for the package tools."""

import hashlib
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.25)
project(tiny LANGUAGES NONE)
if(GODWIT_CUDA STREQUAL "ON")
  message(FATAL_ERROR "no nvcc")
endif()
add_custom_command(OUTPUT godwit DEPENDS program
  COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/program godwit)
add_custom_target(everything ALL DEPENDS godwit)
"""


def write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


class Clone:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.root = folder / "a clone"
        (self.root / "tools").mkdir(parents=True)
        for name in ("run.sh", "tools/setup.sh", "CMakePresets.json"):
            shutil.copy(ROOT / name, self.root / name)
        (self.root / "CMakeLists.txt").write_text(CMAKE_LISTS)
        write_script(self.root / "program", 'pwd -P; printf "%s\\n" "$@"; cat')

        self.tools = folder / "bin"
        self.tools.mkdir()
        self.apt_log = folder / "apt.log"
        write_script(self.tools / "sudo", 'exec "$@"')
        write_script(self.tools / "dpkg", "")
        for tool in ("micromamba", "mamba", "conda", "curl"):
            write_script(self.tools / tool, "exit 1")
        write_script(self.tools / "apt-get", f'cat; echo "$*" | tee -a "{self.apt_log}"')
        write_script(
            self.tools / "dpkg-query",
            'case "$*" in *libzip-dev*) exit 1 ;; *) echo "install ok installed" ;; esac',
        )

    def run(self, *args: str, **variables: str) -> subprocess.CompletedProcess[str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GODWIT_")}
        return subprocess.run(
            [self.root / "run.sh", *args],
            cwd=self.folder,
            env={**inherited, "PATH": f"{self.tools}:{os.environ['PATH']}", **variables},
            input="piped\n",
            capture_output=True,
            text=True,
            check=False,
        )


@pytest.fixture
def clone(tmp_path: Path) -> Clone:
    return Clone(tmp_path.resolve())


def test_the_program_gets_the_folder_the_arguments_and_both_streams(clone: Clone) -> None:
    result = clone.run("-p", "two words", "")
    assert result.stdout == f"{clone.folder}\n-p\ntwo words\n\npiped\n"


def test_without_arguments_it_generates_with_the_default_model(clone: Clone) -> None:
    arguments = clone.run().stdout.splitlines()[1:]
    assert arguments[0] == "generate"
    assert "-m" not in arguments


def test_installs_what_is_missing_and_is_silent_the_second_time(clone: Clone) -> None:
    clone.run(GODWIT_CUDA="OFF")
    assert clone.apt_log.read_text().endswith(" install libzip-dev\n")
    clone.apt_log.unlink()
    for second in (clone.run(GODWIT_CUDA="OFF"), clone.run()):
        assert (second.returncode, second.stderr) == (0, "")
    assert not clone.apt_log.exists()


def test_builds_even_if_apt_fails(clone: Clone) -> None:
    write_script(clone.tools / "apt-get", "exit 100")
    result = clone.run()
    assert result.returncode == 0
    assert "apt-get install libzip-dev" in result.stderr


def test_rebuilds_after_an_edit_and_passes_on_the_exit_status(clone: Clone) -> None:
    clone.run()
    write_script(clone.root / "program", "exit 7")
    assert clone.run().returncode == 7


def test_a_bad_option_does_not_spoil_the_next_run(clone: Clone) -> None:
    for _ in ("fresh", "built"):
        failed = clone.run(GODWIT_CUDA="ON")
        assert (failed.returncode, failed.stdout) == (1, "")
        assert "no nvcc" in failed.stderr
        assert clone.run().returncode == 0


def test_a_failed_build_does_not_run_the_old_program(clone: Clone) -> None:
    clone.run()
    (clone.root / "program").unlink()
    failed = clone.run()
    assert (failed.returncode, failed.stdout) == (1, "")


def test_a_moved_clone_builds_its_own_sources(clone: Clone) -> None:
    clone.run()
    clone.root = clone.root.rename(clone.folder / "moved")
    write_script(clone.root / "program", "echo moved")
    assert clone.run().stdout == "moved\n"


def wgpu_files(clone: Clone) -> list[str]:
    folder = clone.root / "build/wgpu"
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.*"))


WGPU_FILES = ["include/webgpu.h", "include/wgpu.h", "lib/libwgpu_native.so"]


def test_wgpu_comes_from_any_conda_that_works(clone: Clone) -> None:
    write_script(
        clone.tools / "mamba",
        'until [ "$1" = --prefix ]; do shift; done; mkdir -p "$2/lib"; cd "$2"\n'
        "touch webgpu.h wgpu.h lib/libwgpu_native.so lib/libstdc++.so",
    )
    assert clone.run().returncode == 0
    assert wgpu_files(clone) == WGPU_FILES


@pytest.mark.parametrize("pinned", [True, False])
def test_wgpu_comes_from_its_release_only_with_the_right_checksum(
    clone: Clone, pinned: bool
) -> None:
    release = clone.folder / "release.zip"
    with zipfile.ZipFile(release, "w") as archive:
        for name in ("include/webgpu/webgpu.h", "include/webgpu/wgpu.h", "lib/libwgpu_native.so"):
            archive.writestr(name, "")
    write_script(
        clone.tools / "curl", f'until [ "$1" = --output ]; do shift; done; cp "{release}" "$2"'
    )
    if pinned:
        script = clone.root / "tools/setup.sh"
        checksum = hashlib.sha256(release.read_bytes()).hexdigest()
        script.write_text(re.sub("[0-9a-f]{64}", checksum, script.read_text()))
    result = clone.run()
    assert result.returncode == 0
    assert wgpu_files(clone) == (WGPU_FILES if pinned else [])
    assert ("building without WebGPU" in result.stderr) != pinned


def test_wgpu_is_not_fetched_when_it_is_turned_off(clone: Clone) -> None:
    assert "wgpu-native" not in clone.run(GODWIT_WEBGPU="OFF").stderr
    write_script(clone.root / "program", "")
    assert "wgpu-native" not in clone.run().stderr
