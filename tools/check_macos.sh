#!/usr/bin/env bash
# Cross-compiles the program for macOS, and links it with the system's library. Homebrew's libraries
# cannot be had here, so their symbols stay undefined, as do libc++'s. Of those in C++, whose
# interfaces change, it takes the newest headers, as Homebrew would.
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"

GODWIT_CUDA=OFF prepare_release linux-x86_64
use_toolchain macos-arm64
build=$root/build-$target
fetch_release_wgpu
from_conda newest-headers --no-deps cli11 fast_float libboost-headers nlohmann_json 'spdlog>=1.17'
mkdir -p "$build/newest"
ln -sf "$conda"/include/{boost,CLI,fast_float,nlohmann,spdlog} "$build/newest"
from_conda newest-fmt --no-deps 'fmt>=12.2' # Beside spdlog, it would be held back.
ln -sf "$conda/include/fmt" "$build/newest"
configure_release "-Dfmt_DIR=$conda/lib/cmake/fmt" "-DCMAKE_CXX_FLAGS=-w -I$build/newest" \
  -DCMAKE_CXX_FLAGS_RELEASE=-O0
mapfile -t objects < <(ninja -C "$build" -t commands godwit | sed -n 's/.* -o \([^ ]*\.o\) -c .*/\1/p')
cd "$build"
ninja -k 0 "${objects[@]}"
"$tools/cc" "${objects[@]}" -undefined dynamic_lookup -o godwit

# What neither Godwit nor libSystem defines must belong to those libraries, or to libc++.
llvm-nm-14 --format=darwin godwit | sed -n 's/.*(undefined) external _\([^ ]*\)$/\1/p' | sort -u >open
grep -qx zip_open open
undefined=$(llvm-nm-14 --quiet --defined-only --just-symbol-name "$prefix"/lib/*.a | sort -u | comm -23 open - |
  sed -E '/^_Z[A-Z]*(3fmt|6spdlog|10prometheus|5boost4urls|10__cxxabiv1|S[ts]|n[aw]m|d[al]Pv|TI[a-z]$)/d' |
  sed -E '/^__(cxa_|dynamic_cast|gxx_personality)/d')
[[ ! $undefined ]] || { say "nothing defines ${undefined//$'\n'/, }" && exit 1; }
say "the program compiles and links for macOS"
