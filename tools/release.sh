#!/usr/bin/env bash
# Builds the archives that run with nothing installed, and their checksums, into dist/. It needs
# Debian 12 on x86-64, and micromamba for Linux's compiler.
#
#   tools/release.sh [linux-x86_64] [windows-x86_64]
#
#   GODWIT_CUDA                ON, the default, or OFF; for Linux
#   GODWIT_CUDA_ARCHITECTURES  as in "86;89"; by default, every generation from sm_75 to sm_120
#
# If it is interrupted, running it again resumes.
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"

# Fails if a file needs a library that a bare system lacks, or a symbol from after glibc 2.28.
check_linux_binary() {
  local unwanted
  unwanted=$(objdump -p "$1" | awk '
    $1 == "NEEDED" && $2 !~ /^(ld-linux-x86-64|lib(c|dl|m|pthread|rt|gcc_s))\.so/ { print $2 }
    $NF ~ /^GLIBC_2\./ && split($NF, parts, ".") && parts[2] > 28 { print $NF }')
  [[ $unwanted ]] || return 0
  say "$1 needs ${unwanted//$'\n'/, }"
  return 1
}

pack() {
  local name=godwit-$version-$target stage file
  stage=$build/stage/$name
  rm -rf "$build/stage"
  cmake --install "$build" --prefix "$stage" --strip >/dev/null
  cp -r "$prefix/licences" "$stage/licences"
  rm -f "$stage"/licences/{googletest,rapidcheck}
  mkdir "$stage/licences/toolchain"
  cp "${compiler_licences[@]}" "$stage/licences/toolchain"
  # Debian's copyright files refer to these.
  cp /usr/share/common-licenses/{Apache-2.0,BSD,GPL-3} "$stage/licences"
  if [[ $target == windows-* ]]; then
    rm -f "$root/dist/$name.zip"
    (cd "$build/stage" && cmake -E tar cf "$root/dist/$name.zip" --format=zip "$name")
  else
    while IFS= read -r file; do check_linux_binary "$file"; done \
      < <(find "$stage" -type f \( -name godwit -o -name '*.so*' \))
    tar -C "$build/stage" --owner=0 --group=0 --sort=name -caf "$root/dist/$name.tar.xz" "$name"
  fi
}

(($# > 0)) || set -- linux-x86_64 windows-x86_64
version=$(sed -n 's/^project(godwit VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
mkdir -p "$root/dist"
for target; do
  prepare_release "$target"
  configure_release -DGODWIT_TESTS=OFF
  cmake --build "$build" --target godwit godwit_shared
  [[ $target == windows-* ]] || cmake --build "$build" --target godwit_completions_{bash,fish,zsh}
  pack
done
cd "$root/dist"
sha256sum godwit-* >SHA256SUMS
say "dist/ holds $(echo godwit-*)"
