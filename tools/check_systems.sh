#!/usr/bin/env bash
# The quick guard of the other systems: compiles base/ for Windows and for macOS, and looks for
# headers of one system anywhere else. tools/check_windows.sh builds and runs everything.
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"
cd "$root"

if grep -rnE '#include <(sys/|arpa/|netinet/|(dlfcn|fcntl|netdb|poll|pthread|unistd|windows)\.h)' \
  include python/native src --exclude-dir=base; then
  say "calls to the operating system belong in src/base"
  exit 1
fi

install_packages libfast-float-dev libfmt-dev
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
compile macos-arm64 "${portable[@]}" src/base/{posix,macos}/*.cpp
