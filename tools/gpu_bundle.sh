#!/usr/bin/env bash
# Packs what it takes to test and time the GPU back ends on a GPU machine that has this repository,
# a driver, a Vulkan loader and the Python packages of the tests, but none of the build's packages.
#
#   tools/gpu_bundle.sh [BUILD]    here: fills build-bundle/ from a finished build with CUDA and tests
#   tools/gpu_check.sh             there
set -euo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.."

build=${1:-build}
bundle="build-bundle"
fixtures=${GODWIT_FIXTURES:-../shared/fixtures}

rm -rf "$bundle"
mkdir -p "$bundle"/programs/{lib,tests/faulty_vulkan}
for program in "$build"/{godwit,bench/bench_{calibrated_speed,engine,server_load,speculation}} \
  "$build"/tests/test_{adapters,backend,calibration,cuda,model,runtime,engine,scheduler}; do
  strip -o "$bundle/programs/${program##*/}" "$program"
done
cp "$build"/tests/faulty_vulkan/* "$bundle/programs/tests/faulty_vulkan"
ldd "$build/godwit" | awk '/lib(boost_url|spdlog|cbor|jwt|jansson|b64|bsd|deflate|edit|md|tinfo|prometheus|fmt|toml|zip|utf8proc|xxhash|hiredis|sqlite3)/ { print $3 }' |
  xargs cp -t "$bundle/programs/lib"
strip -o "$bundle/programs/lib/libwgpu_native.so" "$build/wgpu/lib/libwgpu_native.so"
# The programs share most of their code, and the fixtures many weights, which a large dictionary finds.
export XZ_OPT=--lzma2=preset=4,dict=192MiB
tar -cJf "$bundle/programs.tar.xz" -C "$bundle" --remove-files programs
tar -cJf "$bundle/fixtures.tar.xz" -C "$fixtures" adapters goldens models rwkv.cpp tokenizer
python3 bench/edits.py "$bundle/edits"
du -sh "$bundle"
