"""What cmake/Cuda.cmake decides, with stand-ins for nvcc and nvidia-smi."""

import os
import re
import subprocess

import pytest

KNOWN = {
    "11.8": "50 61 70 75 80 86 87 89 90",
    "12.2": "50 61 70 75 80 86 87 89 90",
    "12.3": "50 61 70 75 80 86 87 89 90",
    "12.8": "50 61 70 75 80 86 87 89 90 100 101 120",
    "13.0": "75 80 86 87 88 89 90 100 110 103 120 121",
}
UNSUPPORTED = "host_config.h:143:2: error: #error -- unsupported GNU version!"

# A stand-in cannot pass CMake's own tests of a compiler, so those are left out.
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.25)
project(tiny LANGUAGES NONE)
macro(enable_language)
endmacro()
macro(find_package)
endmacro()
include(Cuda)
message(STATUS "CUDA ${GODWIT_HAS_CUDA} [${CMAKE_CUDA_ARCHITECTURES}]")
"""


@pytest.fixture
def configure(repository, tmp_path):
    """Gives the architectures, None without CUDA or False after a failure, and the remarks."""
    tools = tmp_path / "bin"
    tools.mkdir()
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS)

    def run(toolkit, cards, *options, compiles="true", **variables):
        scripts = {
            "nvidia-smi": f"printf '%s\\n' {cards}" if cards else "exit 9",
            "nvcc": f"""case $1 in
              --version) echo "Cuda compilation tools, release {toolkit}, V{toolkit}.89" ;;
              --list-gpu-code) printf 'sm_%s\\n' {KNOWN[toolkit]} ;;
              *) {compiles} || {{ printf 'In a file:\\n%s\\n' '{UNSUPPORTED}' >&2; exit 1; }} ;;
            esac""",
        }
        for name, body in scripts.items():
            (tools / name).write_text(f"#!/bin/sh\n{body}\n")
            (tools / name).chmod(0o755)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CUDA")}
        result = subprocess.run(
            ["cmake", "-GNinja", "-Bbuild", f"-DCMAKE_MODULE_PATH={repository}/cmake", *options],
            cwd=tmp_path,
            env=inherited | {"PATH": f"{tools}:{os.environ['PATH']}"} | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        built = re.search(r"CUDA ON \[(.*)\]", result.stdout)
        return result.returncode == 0 and built and built[1], result.stderr

    return run


OBSTACLES = [
    ("11.8", "8.6", "true", "is of CUDA 11.8, and the kernels need 12.3"),
    ("12.2", "9.0", "true", "is of CUDA 12.2, and the kernels need 12.3"),
    ("12.3", "8.6", "false", UNSUPPORTED),
]


@pytest.mark.parametrize(
    ("toolkit", "cards", "compiles", "reason"),
    [*OBSTACLES, ("12.8", "6.1 7.0", "true", "is sm_70, and the kernels need sm_75")],
)
def test_auto_goes_on_without_cuda_and_says_why(configure, toolkit, cards, compiles, reason):
    architectures, remarks = configure(toolkit, cards, compiles=compiles)
    assert architectures is None
    (remark,) = remarks.splitlines()
    assert remark.startswith("Building without CUDA: ") and reason in remark


@pytest.mark.parametrize(("toolkit", "cards", "compiles", "reason"), OBSTACLES)
def test_on_fails_for_the_same_reason(configure, toolkit, cards, compiles, reason):
    architectures, remarks = configure(toolkit, cards, "-DGODWIT_CUDA=ON", compiles=compiles)
    assert architectures is False
    assert reason in " ".join(remarks.split())


def test_nothing_is_said_without_a_gpu_or_with_cuda_off(configure):
    assert configure("11.8", "") == (None, "")
    assert configure("11.8", "8.6", "-DGODWIT_CUDA=OFF") == (None, "")


def test_the_remedies_work_in_the_same_build_folder(configure):
    assert configure("11.8", "8.6")[0] is None
    picky = {"compiles": 'test "$1 $2" = "-ccbin g++-12"'}
    assert configure("12.3", "8.6", **picky)[0] is None
    assert configure("12.3", "8.6", **picky, CUDAHOSTCXX="g++-12") == ("86", "")
    assert configure("12.3", "8.6", **picky) == ("86", ""), "CMake remembers the host compiler"


@pytest.mark.parametrize(
    ("toolkit", "cards", "expected"),
    [
        *(
            ("13.0", card, card.replace(".", ""))
            for card in ["7.5", "8.6", "8.9", "9.0", "10.0", "12.0", "12.1"]
        ),
        ("13.0", "6.1 8.9 12.0 8.9", "89;120"),
        ("13.0", "13.0", "120-virtual"),
        ("12.8", "10.3 12.1", "100;120"),
        ("12.8", "11.0", "100-virtual"),
        ("12.3", "12.0", "89-virtual"),
        ("12.3", "9.0 12.0", "90-real;89-virtual"),
        ("12.3", "", "75;80;90-real"),
        ("13.0", "", "75;80;90;100;120"),
    ],
)
def test_each_card_gets_native_code_or_the_nearest_ptx(configure, toolkit, cards, expected):
    assert configure(toolkit, cards, "-DGODWIT_CUDA=ON") == (expected, "")


def test_architectures_that_are_given_stay(configure):
    assert configure("13.0", "12.0", "-DCMAKE_CUDA_ARCHITECTURES=80") == ("80", "")
