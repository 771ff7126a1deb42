#!/usr/bin/env bash
# Tests the aarch64 archive that tools/release.sh has left in dist/, under qemu-user with glibc 2.28.
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"

install_packages qemu-user
make_venv tests "$root/tests/requirements.txt"
python=$venv/bin/python
use_toolchain linux-aarch64
from_conda glibc-2.28-aarch64 --no-deps sysroot_linux-aarch64=2.28
export QEMU_LD_PREFIX=$conda/aarch64-conda-linux-gnu/sysroot QEMU_CPU=neoverse-n1
from_conda libgcc-aarch64 --platform linux-aarch64 --no-deps libgcc
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

tar --strip-components=1 -xf "$root"/dist/godwit-*-linux-aarch64.tar.xz
# `godwit check` computes too much for an emulator.
GODWIT_SKIP=passes_its_check "$python" "$root/tools/check_release.py" qemu-aarch64 bin/godwit
devices=$(qemu-aarch64 -E "LD_LIBRARY_PATH=$conda/lib" bin/godwit devices 2>&1)
[[ $devices == *NEON* && $devices != *libwgpu_native* ]]
say "it finds NEON, and loads wgpu-native"

answer="a machine for performing calculations"
[[ $(qemu-aarch64 -cpu cortex-a53 bin/godwit generate -m demo -p "A computer is" --temperature 0 -n 50) == *"$answer"* ]]
say "a processor without dot products generates text"
[[ $(qemu-aarch64 bin/godwit generate -m demo -q all -p "A computer is" --temperature 0 -n 50) == *"$answer"* ]]
say "a quantised model generates text"
"$tools/cc" -O2 -Iinclude "$root/examples/generate.c" -Llib -lgodwit -o example
[[ $(qemu-aarch64 -E LD_LIBRARY_PATH=lib example) == *"$answer"* ]]
say "the C library generates text"
[[ -z $(llvm-nm-14 --dynamic --defined-only lib/libgodwit.so | awk '$3 !~ /^godwit_/') ]]
say "it exports nothing else"
