#!/usr/bin/env bash
# Tests the Linux archive and the wheels that tools/release.sh has left in dist/, in bare roots: one
# that holds nothing but glibc 2.28, and one for each named Debian suite. It needs root.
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

# check_program ROOT PROGRAM
check_program() {
  rm -rf "$1/work"
  mkdir "$1/work"
  (cd "$1/work" && "$venv/bin/python" "$root/tools/check_release.py" unshare --root="$1" --wd=/work "${@:2}")
}

# check_wheel ROOT PYTHON_VERSION ABI: the root gets that Python first.
check_wheel() {
  # Without /proc, Python does not find its own libraries.
  local python=(env "LD_LIBRARY_PATH=/python-$2/lib" unshare "--root=$1" "/python-$2/bin/python")
  say "the wheel, in ${1##*/} with Python $2"
  python_from_conda "$2"
  cp -a "$conda" "$1"
  "$conda/bin/python" -m pip download --quiet --disable-pip-version-check --dest "$1/wheels" \
    --only-binary :all: --platform manylinux_2_28_x86_64 "$root"/dist/godwit_rwkv-*-"$3"-*.whl
  "${python[@]}" -m pip install --quiet --root-user-action ignore --no-index --find-links /wheels godwit-rwkv
  [[ $("${python[@]}" -c 'import godwit; print(godwit.Model("demo").generate("A computer is", temperature=0))') == \
    *"a machine for performing calculations"* ]]
  echo "It generates text from Python"
  LD_LIBRARY_PATH=/python-$2/lib check_program "$1" "/python-$2/bin/python" -m godwit
}

check_archive() {
  say "the archive, in ${1##*/}"
  mkdir -p "$1/opt"
  tar -C "$1/opt" --strip-components=1 -xf "$root"/dist/godwit-*-linux-x86_64.tar.xz
  check_program "$1" /opt/bin/godwit
}

mkdir -p "$work"/glibc-2.28/{lib64,tmp}
cp -L "$("$tools/cc" -print-sysroot)"/lib64/{ld-linux-x86-64.so.2,lib{c,m}.so.6,libdl.so.2,libpthread.so.0,lib{rt,util}.so.1} \
  "$work/glibc-2.28/lib64"
check_archive "$work/glibc-2.28"
check_wheel "$work/glibc-2.28" 3.12 abi3
for suite; do
  # The first stage unpacks the essential packages, which is all that a bare root has.
  debootstrap --variant=minbase --foreign "$suite" "$work/$suite" >/dev/null
  check_archive "$work/$suite"
  check_wheel "$work/$suite" 3.11 cp311
  check_wheel "$work/$suite" 3.14 abi3
done
say "the archive and the wheels work in every root"
