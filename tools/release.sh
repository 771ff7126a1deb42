#!/usr/bin/env bash
# Builds the archives that run with nothing installed, the wheels that need no compiler, and their
# checksums, into dist/. It needs Debian 12 on x86-64, and micromamba.
#
#   tools/release.sh [linux-x86_64] [windows-x86_64] [linux-aarch64]
#
#   GODWIT_CUDA                ON, the default, or OFF; for x86-64
#   GODWIT_CUDA_ARCHITECTURES  as in "86;89"; by default, every generation from sm_75 to sm_120
#
# If it is interrupted, running it again resumes.
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"
# shellcheck source=tools/release/wheels.sh
source "$root/tools/release/wheels.sh"

# refuse_needs FILE NEEDS: fails unless the second is empty.
refuse_needs() {
  [[ $2 ]] || return 0
  say "$1 needs ${2//$'\n'/, }"
  return 1
}

# Fails if a file needs a library or a folder that a bare system lacks, or a symbol from after glibc 2.28.
check_linux_binary() {
  refuse_needs "$1" "$(llvm-objdump-14 -p "$1" | awk '
    $1 == "NEEDED" && $2 !~ /^(ld-linux-(x86-64|aarch64)|lib(c|dl|m|pthread|rt|gcc_s))\.so/ { print $2 }
    $1 ~ /^R(UN)?PATH$/ && $2 ~ /(^|:)\// { print $2 }
    $NF ~ /^GLIBC_2\./ && split($NF, parts, ".") && parts[2] > 28 { print $NF }')"
}

# Fails if a file needs the libraries of Visual C++ or MinGW.
check_windows_binary() {
  refuse_needs "$1" "$(llvm-objdump-14 -p "$1" |
    awk '/DLL Name:/ && tolower($3) ~ /^(vcruntime|msvcp|lib)/ { print $3 }')"
}

# Sets `stage` to a folder with what the archive holds.
stage_files() {
  stage=$build/stage/godwit-$version-$target
  rm -rf "$build/stage"
  cmake --install "$build" --prefix "$stage" --strip >/dev/null
  cp -r "$prefix/licences" "$stage/licences"
  rm -f "$stage"/licences/{googletest,rapidcheck}
  mkdir "$stage/licences/toolchain"
  cp "${compiler_licences[@]}" "$stage/licences/toolchain"
  if with_cuda; then cp "$build/cuda/License.txt" "$stage/licences/cuda-runtime"; fi
  # Debian's copyright files refer to these.
  cp /usr/share/common-licenses/{Apache-2.0,BSD,GPL-3,MPL-2.0} "$stage/licences"
}

pack() {
  local name=${stage##*/} file
  if [[ $target == windows-* ]]; then
    for file in "$stage"/*.{dll,exe}; do check_windows_binary "$file"; done
    rm -f "$root/dist/$name.zip"
    (cd "$build/stage" && cmake -E tar cf "$root/dist/$name.zip" --format=zip "$name")
    return
  fi
  for file in "$stage"/{bin/godwit,lib/libgodwit.so,lib/godwit/*}; do check_linux_binary "$file"; done
  XZ_OPT=${XZ_OPT:--T0} tar -C "$build/stage" --owner=0 --group=0 --sort=name -caf "$root/dist/$name.tar.xz" "$name"
}

(($# > 0)) || set -- linux-x86_64 windows-x86_64 linux-aarch64
version=$(sed -n 's/^project(godwit VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
mkdir -p "$root/dist"
for target; do
  [[ $target != macos-* ]] || { say "there is no archive for macOS" && exit 1; }
  prepare_release "$target"
  configure_release -DGODWIT_TESTS=OFF
  cmake --build "$build" --target godwit godwit_shared
  [[ $target != linux-x86_64 ]] || cmake --build "$build" --target godwit_completions_{bash,fish,zsh}
  stage_files
  pack
  [[ $target != linux-x86_64 ]] || make_wheels "$stage"
done
cd "$root/dist"
sha256sum godwit* >SHA256SUMS
say "dist/ holds $(echo godwit*)"
