"""Compiles the CUDA kernels for other GPUs, and checks what can be checked without one.

Each kernel's static shared memory, with the most dynamic shared memory that it declares to
dynamic_shared(), must fit in a block. And no kernel may call into the driver, since its first
launch would then enlarge every thread's stack for good.

It needs nvcc 12.8 or later and ccache.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "src/backend/cuda/kernels"

# The KiB of shared memory that a block may have, from the CUDA C++ Programming Guide.
LIMITS = {
    "75": 64,
    "80": 163,
    "86": 99,
    "87": 163,
    "89": 99,
    "90": 227,
    "90a": 227,
    "100": 227,
    "103": 227,
    "110": 227,
    "120": 99,
    "121": 99,
}
# The source differs before sm_80, before sm_90, and from there on. These allow the least of each.
TIGHTEST = ["75", "86", "120"]


@dataclass(frozen=True)
class Kernel:
    name: str
    architecture: str
    static_bytes: int
    dynamic_bytes: int | None
    """None if it has dynamic shared memory, but declares no bound."""

    @property
    def spare_bytes(self) -> int:
        return LIMITS[self.architecture] * 1024 - self.static_bytes - (self.dynamic_bytes or 0)


def compile_file(source: Path, architectures: list[str]) -> tuple[str, str]:
    """Gives the text of the object file, which holds its PTX and symbols, and ptxas's report."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernels.o")
        command = ["ccache", "nvcc", "-std=c++20", "-DGODWIT_CHECK_KERNELS", "-Iinclude", "-Isrc"]
        command += ["--Werror=all-warnings", "--resource-usage", "-Xfatbin=-compress=false"]
        command += [f"-gencode=arch=compute_{a},code=[sm_{a},compute_{a}]" for a in architectures]
        command += ["-c", os.path.relpath(source, ROOT), "-o", str(output)]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(f"{source} does not compile:\n{result.stdout}{result.stderr}")
        return output.read_bytes().decode("latin-1"), result.stdout + result.stderr


def read_dynamic_bytes(compiled: str) -> dict[tuple[str, str], int | None]:
    """By the kernel's name and architecture."""
    found: dict[tuple[str, str], int | None] = {}
    for architecture, ptx in re.findall(r"\n\.target sm_(\w+)([^\0]*)", compiled):
        arrays = re.findall(r"\.extern \.shared [^;]*?(\w+)\[\];", ptx)
        for name, body in re.findall(r"\.entry (\w+)(.*?)(?=\.entry |\Z)", ptx, re.DOTALL):
            declared = [int(count) for count in re.findall(r"most_dynamic_shared_(\d+)", body)]
            unbounded = any(array in body for array in arrays)
            found[name, architecture] = max(declared, default=None if unbounded else 0)
    return found


def read_kernels(compiled: str, report: str) -> Iterator[Kernel]:
    dynamic_bytes = read_dynamic_bytes(compiled)
    entry = r"Compiling entry function '(\w+)' for 'sm_(\w+)'.*?: Used ([^\n]*)"
    for name, architecture, usage in re.findall(entry, report, re.DOTALL):
        static = re.search(r"(\d+) bytes smem", usage)
        yield Kernel(
            name, architecture, int(static[1]) if static else 0, dynamic_bytes[name, architecture]
        )


def check_file(source: Path, architectures: list[str]) -> tuple[list[Kernel], list[str]]:
    """Gives the file's kernels and its faults."""
    compiled, report = compile_file(
        source, ["90a"] if source.parent.name == "hopper" else architectures
    )
    kernels = list(read_kernels(compiled, report))
    faults = [f"refers to {name}" for name in set(re.findall(r"__cuda_syscall\w*", compiled))]
    if not kernels:
        faults.append("ptxas reported no kernel")
    for kernel in kernels:
        subject = f"on sm_{kernel.architecture}, {kernel.name}"
        if kernel.dynamic_bytes is None:
            faults.append(f"{subject} must take its dynamic shared memory from dynamic_shared()")
        if kernel.spare_bytes < 0:
            faults.append(
                f"{subject} takes {kernel.static_bytes} + {kernel.dynamic_bytes} bytes of shared "
                f"memory, but a block may have {LIMITS[kernel.architecture]} KiB"
            )
    return kernels, [f"{source}: {fault}" for fault in faults]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(KERNELS.rglob("*.cu")))
    parser.add_argument("--architectures", nargs="+", choices=LIMITS, default=TIGHTEST)
    options = parser.parse_args()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        checked = list(
            pool.map(lambda file: check_file(file, options.architectures), options.files)
        )
    kernels = [kernel for found, _ in checked for kernel in found]
    for architecture in LIMITS:
        if spare := [each.spare_bytes for each in kernels if each.architecture == architecture]:
            print(f"sm_{architecture}: {len(spare)} kernels, {min(spare)} bytes to spare")
    faults = [fault for _, found in checked for fault in found]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
