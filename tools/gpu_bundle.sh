#!/usr/bin/env bash
# Packs what it takes to test and time the CUDA back end on a GPU machine that has this repository,
# a driver and pytest, but none of the build's packages.
#
#   tools/gpu_bundle.sh [BUILD]    here: fills build-bundle/ from a finished build with CUDA and tests
#   tools/gpu_check.sh             there
set -euo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.."

build=${1:-build}
bundle=build-bundle
fixtures=${GODWIT_FIXTURES:-../shared/fixtures}

rm -rf "$bundle"
mkdir -p "$bundle"/{lib,fixtures/models,fixtures/goldens}
for program in "$build"/godwit "$build"/tests/test_{backend,model,runtime,engine}; do
  strip -o "$bundle/${program##*/}" "$program"
done
ldd "$build/godwit" | awk '/lib(fmt|zip|pcre2|utf8proc)/ { print $3 }' | xargs cp -t "$bundle/lib"
cp "$fixtures"/models/*v7*.{pth,st} "$bundle/fixtures/models"
cp "$fixtures"/goldens/{rand-v7,rand-v7-wide,tiny-v7}.safetensors "$bundle/fixtures/goldens"
du -sh "$bundle"
