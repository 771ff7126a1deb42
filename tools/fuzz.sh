#!/usr/bin/env bash
# Builds the fuzzer, and runs it on each parser in turn. It stops at the first fault, whose input it
# leaves in build-fuzz/work/TARGET/. What a run has learnt is kept there for the next.
#
#   tools/fuzz.sh [SECONDS [TARGET...]]    by default, 600 seconds for each of them all
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"
cd "$root"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || mapfile -t targets < <(basename -s .txt tests/fuzz/words/*.txt)

install_packages "${packages[@]}" clang-19 libclang-rt-19-dev libgmock-dev libgtest-dev \
  librapidcheck-dev llvm-19
cmake --preset fuzz >/dev/null
cmake --build --preset fuzz

for target in "${targets[@]}"; do
  work=build-fuzz/work/$target
  mkdir -p "$work/corpus"
  tr ' ' '\n' <"tests/fuzz/words/$target.txt" | sed 's/"/\\"/g; s/.*/"&"/' >"$work/dictionary"
  # An input has some kilobytes, so a larger allocation than `megabytes` has trusted a size in it.
  case $target in
    gguf) bytes=65536 megabytes=8 ;;
    kbnf | regex) bytes=256 megabytes=64 ;;
    schema) bytes=1024 megabytes=64 ;;
    # Ids may be sparse, and a request's grammar has its whole budget.
    request | vocabulary) bytes=2048 megabytes=128 ;;
    *) bytes=8192 megabytes=8 ;;
  esac
  say "fuzzing $target"
  GODWIT_FUZZ_TARGET=$target GODWIT_FUZZ_SEEDS=$work/corpus \
    ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=2 UBSAN_OPTIONS=print_stacktrace=1 \
    build-fuzz/tests/fuzz/fuzzer "$work/corpus" -dict="$work/dictionary" -artifact_prefix="$work/" \
    -max_total_time="$seconds" -timeout=120 -max_len="$bytes" -malloc_limit_mb="$megabytes" \
    -rss_limit_mb=1024 -entropic_scale_per_exec_time=1 -print_funcs=0 -print_final_stats=1
done
