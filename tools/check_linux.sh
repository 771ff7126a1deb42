#!/usr/bin/env bash
# Tests the Linux archive that tools/release.sh has left in dist/, in bare roots: one that holds
# nothing but glibc 2.28, and one for each named Debian suite. It needs root.
#
#   tools/check_linux.sh [SUITE...]    by default, bullseye and sid
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"

(($# > 0)) || set -- bullseye sid
install_packages debootstrap
make_venv tests "$root/tests/requirements.txt"
use_toolchain linux-x86_64
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

check_in() {
  say "in ${1##*/}"
  mkdir -p "$1"/{opt,work}
  tar -C "$1/opt" --strip-components=1 -xf "$root"/dist/godwit-*-linux-x86_64.tar.xz
  (cd "$1/work" &&
    "$venv/bin/python" "$root/tools/check_release.py" unshare --root="$1" --wd=/work /opt/bin/godwit)
}

mkdir -p "$work/glibc-2.28/lib64"
cp -L "$("$tools/cc" -print-sysroot)"/lib64/{ld-linux-x86-64.so.2,lib{c,m}.so.6,libdl.so.2,libpthread.so.0,librt.so.1} \
  "$work/glibc-2.28/lib64"
check_in "$work/glibc-2.28"
for suite; do
  # The first stage unpacks the essential packages, which is all that a bare root has.
  debootstrap --variant=minbase --foreign "$suite" "$work/$suite" >/dev/null
  check_in "$work/$suite"
done
say "the archive works in every root"
