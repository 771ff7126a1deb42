#!/usr/bin/env bash
# The quick guard of the other systems: compiles base/ for Windows and for macOS and the host code
# of the CUDA kernels for Windows, and looks for headers of one system anywhere else.
# tools/check_windows.sh builds and runs everything.
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"
cd "$root"

if grep -rnE '#include <(sys/|arpa/|netinet/|(dlfcn|fcntl|netdb|poll|pthread|unistd|windows)\.h)' \
  include python/native src --exclude-dir=base; then
  say "calls to the operating system belong in src/base"
  exit 1
fi

# It has 64 bits in the device code, which is built on Linux, and 32 in the host code for Windows.
if grep -rnP '^((?!//).)*(?<!long )\blong\b(?! long)' src/backend/cuda/kernels; then
  say "kernels and their arguments must use std::int64_t, not long"
  exit 1
fi

install_packages clang-19 libfast-float-dev libfmt-dev
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s /usr/include/{fast_float,fmt} "$work"

# compile TARGET FILE...: as one unit, which takes a fraction of the time.
compile() {
  use_toolchain "$1"
  printf '#include "%s"\n' "${@:2}" >"$work/all.cpp"
  "$tools/c++" -std=c++20 -O0 -Wall -Wextra -Wpedantic -Wshadow -Werror \
    -Wno-missing-field-initializers -DNOMINMAX -DWIN32_LEAN_AND_MEAN -I. -Iinclude -Isrc \
    -isystem "$work" -c "$work/all.cpp" -o "$work/all.o"
  say "base/ compiles for $1"
}

portable=(src/base/{append_file,atomic_file,file_lock,file_source,host_memory,processor}.cpp)
compile windows-x86_64 "${portable[@]}" src/base/windows/*.cpp src/cli/line_editor_console.cpp
toolkit=$(dirname -- "$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc)")/..
find src/backend/cuda -name '*.cu' -print0 | xargs -0 -n 1 -P "$(nproc)" "$tools/cuda-clang" -fsyntax-only \
  --config=tools/release/cuda_host.cfg -Iinclude -Isrc -isystem{"$work","$toolkit"/include{,/cccl}}
say "the kernels' host code compiles for $target"
compile macos-arm64 "${portable[@]}" src/base/{posix,macos}/*.cpp
