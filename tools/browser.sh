#!/usr/bin/env bash
# Builds the engine for browsers, with its demo page, into build-browser/site. Unless EMSCRIPTEN
# names the folder of one, it first installs Emscripten (2 GB) from conda-forge, with micromamba.
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"

version=4.0.9

install_packages cmake libfast-float-dev libfmt-dev libjs-katex libjs-marked libutfcpp-dev \
  libxxhash-dev ninja-build nlohmann-json3-dev node-prismjs python3 python3-pip rapidjson-dev
if [[ -z ${EMSCRIPTEN:-} ]]; then
  # Outside the clone, so that a fresh one starts warm.
  prefix=${XDG_CACHE_HOME:-$HOME/.cache}/godwit/emscripten-$version
  if [[ ! -f $prefix/complete ]]; then
    if ! have micromamba; then
      say "this needs Emscripten. Install micromamba, or set EMSCRIPTEN to the folder of emcc.py."
      exit 1
    fi
    say "installing Emscripten $version in $prefix"
    rm -rf -- "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "emscripten=$version"
    touch "$prefix/complete"
  fi
  export EMSCRIPTEN=$prefix/lib/emscripten-$version
fi

cmake -S "$root" --preset browser "$@"
cmake --build "$root/build-browser"
say "to try it: python3 -m http.server --bind 127.0.0.1 --directory $root/build-browser/site"
