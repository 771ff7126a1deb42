"""Makes the object of a .cu file for a system that nvcc cannot compile for. The device code comes
unchanged from nvcc's object for Linux, and Clang compiles the host code that launches it.

    cuda_host.py SOURCE LINUX_OBJECT OUTPUT CLANG [FLAG...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HOST_ONLY = f"--config={Path(__file__).with_suffix('.cfg')}"
# The runtime finds a kernel by its mangled name, and the compilers differ in one part of that.
NVCC_NAMESPACE = re.compile(r"\d+_GLOBAL__N__[0-9a-f]{8}_\d+_\w+?_cu_[0-9a-f]{8}")
CLANG_NAMESPACE = "12_GLOBAL__N_1"
CLANG_KERNEL = re.compile(r'(?<=\.asciz\t")_Z\w+(?=")')


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, encoding="latin-1", check=False)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return result.stdout


def kernel_names(linux_object: str) -> dict[str, str]:
    """The names that nvcc registers, by the names that Clang would."""
    strings = run("readelf", "--wide", "--string-dump=.rodata.str1.8", linux_object)
    names = re.findall(r"\b_Z\w+", strings)
    return {NVCC_NAMESPACE.sub(CLANG_NAMESPACE, name): name for name in names}


def main(source: str, linux_object: str, output: str, clang: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fat_binary, assembly = Path(folder, "device.fatbin"), Path(folder, "host.s")
        run("objcopy", "-O", "binary", "--only-section=.nv_fatbin", linux_object, fat_binary)
        embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(fat_binary)]
        text = run(clang, HOST_ONLY, *flags, *embed, "-S", source, "-o", "-")

        names = kernel_names(linux_object)
        if unmatched := names.keys() ^ set(CLANG_KERNEL.findall(text)):
            sys.exit(f"{source}: only one of nvcc and Clang has the kernels {sorted(unmatched)}")
        # A kernel's address stands for it, and the linker may merge identical public functions.
        if public := [name for name in names if CLANG_NAMESPACE not in name]:
            sys.exit(f"{source}: put the kernels {public} in an unnamed namespace")
        if "__cudaRegisterVar" in text:
            sys.exit(f"{source}: __device__ and __constant__ variables are not supported")

        assembly.write_text(CLANG_KERNEL.sub(lambda found: names[found[0]], text), "latin-1")
        run(clang, "-Qunused-arguments", "-c", assembly, "-o", output)


if __name__ == "__main__":
    main(*sys.argv[1:])
