#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs every test. It builds where run.sh does,
# so neither compiles what the other already has. Its last line counts the results.
#
#   ./test.sh [--build-only]
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/tools/setup.sh"

# Sets `python` to one that can run the tests. Without a package index, that is the system's, and
# the tests that need more than pytest and numpy are skipped.
find_python() {
  make_venv tests "$root/tests/requirements.txt" && python=$venv/bin/python && return
  say "going on without the packages of tests/requirements.txt"
  install_packages python3-numpy python3-pytest
  for python in python3 /usr/bin/python3; do
    if "$python" -c 'import numpy, pytest' 2>/dev/null; then return; fi
  done
  return 1
}

packages+=(
  chromium fish haproxy libgmock-dev libgtest-dev librapidcheck-dev mesa-vulkan-drivers openssl
  python3-dev 'redis-server|valkey-server' zsh
)
install_packages python3
find_python || python=
module=(-DGODWIT_PYTHON=OFF)
if [[ $python ]] && "$python" -c 'import nanobind' 2>/dev/null; then
  module=(-DGODWIT_PYTHON=ON "-DPython_EXECUTABLE=$python")
fi
prepare all -DGODWIT_TESTS=ON "${module[@]}"
[[ ${1:-} != --build-only ]] || exit 0

cd "$root"
reports=$build/reports
rm -rf "$reports"
mkdir "$reports"
status=0
ctest --preset release --parallel "$(nproc 2>/dev/null || echo 2)" \
  --output-junit "$reports/ctest.xml" || status=1
if [[ $python ]]; then
  GODWIT_BINARY=$build/godwit "$python" -m pytest --junit-xml="$reports/pytest.xml" || status=1
  # Again on WebGPU, as much as a software GPU has time for.
  if [[ $("$build/godwit" devices 2>/dev/null) == *webgpu:0* ]]; then
    GODWIT_TEST_DEVICE=webgpu GODWIT_BINARY=$build/godwit "$python" -m pytest \
      --junit-xml="$reports/webgpu.xml" \
      tests/server/test_{completions,embeddings}.py -k 'sixteen or scores or several or embeddings' || status=1
  fi
else
  say "the Python tests need packages: python3 -m pip install -r tests/requirements.txt"
  status=1
fi
say "$(python3 tools/test_summary.py "$reports"/*.xml)"
exit "$status"
