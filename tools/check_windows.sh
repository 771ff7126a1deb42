#!/usr/bin/env bash
# Tests the Windows build under Wine: the archive that tools/release.sh has left in dist/, and then
# these C++ suites, which it builds.
#
#   tools/check_windows.sh [SUITE...]    by default, every one that needs no GPU
set -euo pipefail

# shellcheck source=tools/release/build.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/release/build.sh"

mapfile -t suites < <(sed -n '/^godwit_test(cuda /d; s/^godwit_test(\(\w*\).*/\1/p' "$root"/tests/*/CMakeLists.txt)
(($# > 0)) || set -- "${suites[@]}"
install_packages mesa-vulkan-drivers wine wine64 xauth xvfb
make_venv tests "$root/tests/requirements.txt"
python=$venv/bin/python
work=$(mktemp -d)
export WINEPREFIX=$cache/wine WINEDEBUG=-all LC_ALL=C.UTF-8
trap 'wineserver --kill || true; rm -rf "$work"' EXIT
wine winecfg -v win10

cd "$work"
cmake -E tar xf "$root"/dist/godwit-*-windows-x86_64.zip
mv godwit-* 程序
"$python" "$root/tools/check_release.py" wine "$work/程序/godwit.exe"
"$python" "$root/tools/check_console.py" wine "$work/程序/godwit.exe"

prepare_release windows-x86_64
build_test_libraries
"$tools/cc" -O2 -I程序/include "$root/examples/generate.c" 程序/lib/godwit.lib -o 程序/example.exe
[[ $(wine 程序/example.exe) == *"a machine for performing calculations"* ]]
say "the C library generates text"

"$tools/cc" -O2 -shared "$root/tools/release/wine_random.c" -ladvapi32 -o bcryptprimitives.dll
cp bcryptprimitives.dll "$WINEPREFIX/drive_c/windows/system32"
wineserver --kill || true # Wine has Vulkan only if it starts with a display.
[[ $(xvfb-run -a wine 程序/godwit.exe generate -m demo --device webgpu -p "A computer is" \
  --temperature 0 -n 12) == " a machine f"* ]]
say "WebGPU generates text"
wineserver --kill || true

configure_release -DGODWIT_TESTS=ON
cmake --build "$build" --target "${@/#/test_}"
cp 程序/*.dll "$build/tests"
failed=()
for suite; do
  wine "$build/tests/test_$suite.exe" --gtest_brief=1 --gtest_filter='-*/webgpu*:*/cuda*' ||
    failed+=("$suite")
done
((${#failed[@]} == 0)) || { say "these suites failed: ${failed[*]}" && exit 1; }
say "every check passed under Wine"
