#!/usr/bin/env bash
# Builds each package, installs it outside this folder, and generates text with it. It installs the
# .deb on this machine and removes it again, so it is for CI and for machines that may be spoilt.
# The wheel is of the working tree, and `pip install git+file://` of the last commit.
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/setup.sh"

if is_installed godwit; then
  say "the package godwit is installed, and this would remove it"
  exit 1
fi
install_packages git pkg-config python3-dev python3-venv
work=$(mktemp -d)
trap 'rm -rf "$work"; ! is_installed godwit || as_root dpkg --purge godwit' EXIT
cd "$work"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
# pip would call the compiler by another name than CMake does, and so miss all of ccache.
export CXX=${CXX:-c++}

# expect TEXT COMMAND...
expect() {
  local output
  output=$("${@:2}")
  [[ $output == *"$1"* ]] && return
  say "expected \"$1\" of ${*:2}, but got: $output"
  return 1
}

answer="a machine for performing calculations"

check_program() {
  expect "$answer" "$1" generate -m demo -p "A computer is" --temperature 0 -n 50
  if [[ $("$build/godwit" devices 2>/dev/null) == *webgpu:0* ]]; then expect webgpu:0 "$1" devices; fi
}

# check_python NAME REQUIREMENT
check_python() {
  python3 -m venv "$1"
  TMPDIR=$work CCACHE_BASEDIR=$work "$1/bin/pip" install --quiet "$2"
  expect "$answer" "$1/bin/python" -c \
    'import godwit; print(godwit.Model("demo").generate("A computer is", temperature=0))'
  check_program "$1/bin/godwit"
  ls "$1"/lib/*/site-packages/godwit/{py.typed,_native.pyi} >/dev/null
}

say "the Debian package"
deb=$("$root/tools/make_deb.sh")
as_root dpkg --install "$deb"
check_program /usr/bin/godwit
expect "godwit $(dpkg-deb --field "$deb" Version)" /usr/bin/godwit --version
ls /lib/systemd/system/godwit.service /usr/share/bash-completion/completions/godwit >/dev/null
if have systemd-analyze; then systemd-analyze verify --man=no godwit.service; fi
as_root dpkg --purge godwit

say "the installed library"
cmake --install "$build" --prefix "$work/first" >/dev/null
mv first moved
cp -r "$root/examples" .
cmake -S examples -B examples/build -G Ninja -DCMAKE_PREFIX_PATH="$work/moved" >/dev/null
cmake --build examples/build
ctest --test-dir examples/build --output-on-failure --no-tests=error
read -ra flags < <(PKG_CONFIG_PATH=$(echo moved/lib*/pkgconfig) pkg-config --cflags --libs godwit)
cc -std=c99 -Wall -Wextra -pedantic -Werror examples/generate.c "${flags[@]}"
expect "$answer" env LD_LIBRARY_PATH="$(echo moved/lib*)" ./a.out

say "the wheel"
python3 -m venv builder
builder/bin/pip wheel --quiet --no-deps "$root"
check_python from-wheel godwit_rwkv-*.whl

say "pip install from git"
check_python from-git "git+file://$root"
say "every package works"
