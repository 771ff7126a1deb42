#!/usr/bin/env bash
# Cross-compiles the NEON kernels and runs the operations' suite on them under qemu-user, on a
# machine that ./test.sh has set up. Run it after any change to src/backend/cpu.
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"

install_packages ccache g++-aarch64-linux-gnu qemu-user
cd "$root"
out="build-neon"
gtest=/usr/src/googletest/googletest
mkdir -p "$out"

# The libraries that CMake looks for are not there for ARM. These files need only their headers,
# once the linker has dropped what the suite does not call.
sources=(
  src/backend/cpu/*.cpp src/backend/*/absent.cpp src/graph/*.cpp
  src/base/{encoding,host_memory,processor,progress,thread_pool}.cpp
  src/base/{linux/machine,posix/pages,posix/system}.cpp
  src/model/{initial_state,model,split}.cpp src/runtime/{plan,runtime,state,step_job_pool}.cpp
  tests/backend/{cpu_test,operations_test,rig}.cpp tests/support/{devices,models}.cpp
  "$gtest"/src/gtest{-all,_main}.cc
)

objects=()
for file in "${sources[@]}"; do
  objects+=("$out/${file//\//_}.o")
  flags=(-std=c++20 -ffp-contract=off -ffunction-sections -fdata-sections -DFMT_HEADER_ONLY)
  [[ $file != */kernels_neon.cpp ]] || flags+=(-O3 -Wall -Wextra -Wno-missing-field-initializers -Werror)
  echo "${flags[*]} -Iinclude -Isrc -Itests -I$gtest -c $file -o ${objects[-1]}"
done >"$out/commands"
xargs -P "$(nproc)" -L 1 ccache aarch64-linux-gnu-g++ <"$out/commands"
aarch64-linux-gnu-g++ -Wl,--gc-sections "${objects[@]}" -o "$out/tests"

emulate() { qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$1" "$out/tests" "--gtest_filter=$2"; }
GODWIT_REQUIRE_DEVICE=neon emulate neoverse-n1 '*/neon'
# A processor without dot products must get the portable kernels.
emulate cortex-a53 'CpuKernels.*:*Magnitude*/portable'
