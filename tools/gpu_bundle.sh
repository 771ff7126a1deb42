#!/usr/bin/env bash
# Packs what it takes to test and time the GPU back ends on a GPU machine that has this repository,
# a driver and pytest, but none of the build's packages.
#
#   tools/gpu_bundle.sh [BUILD]    here: fills build-bundle/ from a finished build with CUDA and tests
#   tools/gpu_check.sh             there
set -euo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.."

build=${1:-build}
bundle="build-bundle"
fixtures=${GODWIT_FIXTURES:-../shared/fixtures}

rm -rf "$bundle"
mkdir -p "$bundle"/{lib,programs}
for program in "$build"/{godwit,bench/bench_{engine,server_load}} \
  "$build"/tests/test_{adapters,backend,cuda,model,runtime,engine,scheduler}; do
  strip -o "$bundle/programs/${program##*/}" "$program"
done
ldd "$build/godwit" | awk '/lib(bsd|edit|md|tinfo|prometheus|fmt|toml|zip|utf8proc|xxhash)/ { print $3 }' | xargs cp -t "$bundle/lib"
# The WebGPU back end opens these at run time.
for library in "$build"/wgpu/lib/* /usr/lib/*/libvulkan.so.1; do
  [[ ! -f $library ]] || strip -o "$bundle/lib/${library##*/}" "$library"
done
XZ_OPT=-1 tar -cJf "$bundle/programs.tar.xz" -C "$bundle" --remove-files programs
tar -czf "$bundle/fixtures.tar.gz" -C "$fixtures" adapters goldens models rwkv.cpp tokenizer
du -sh "$bundle"
