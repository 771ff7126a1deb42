#!/usr/bin/env bash
# Runs the bundle of tools/gpu_bundle.sh, and fails if there is no GPU.
#
#   tools/gpu_check.sh [tests] [sanitize] [bench] [quantised] [serving] [sharing] [speculation]
#                      [memory] [embedding] [webgpu] [cpu]
#
# With no argument it runs every part. `sharing` needs redis-server.
set -uo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.." || exit

bundle=$(mktemp -d)
trap 'rm -r "$bundle"' EXIT
mkdir "$bundle/fixtures"
tar -xf build-bundle/programs.tar.xz -C "$bundle" --strip-components=1 || exit
tar -xf build-bundle/fixtures.tar.xz -C "$bundle/fixtures" || exit
export LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export GODWIT_SOURCE_DIR=$PWD GODWIT_FIXTURES=$bundle/fixtures GODWIT_BINARY=$bundle/godwit
export GODWIT_REQUIRE_DEVICE=cuda

# Runs each argument as a command line, and prints their outputs in order. Only a few run at once:
# processes take turns on a GPU, and with many, every step waits for all of them.
together() {
  local line logs pids=() result=0 n=0
  logs=$(mktemp -d)
  for line; do
    while (($(jobs -pr | wc -l) >= 4)); do sleep 0.2; done
    bash -c "$line" >"$logs/${#pids[@]}" 2>&1 &
    pids+=($!)
  done
  for line; do
    wait "${pids[n]}" || result=1
    echo "== ${line//$bundle\//}"
    cat "$logs/$((n++))"
  done
  rm -r "$logs"
  return "$result"
}

tests() {
  local suite kind lines=()
  for suite in adapters backend calibration model runtime engine scheduler; do
    for kind in cuda cuda_80 cuda_basic; do
      lines+=("'$bundle/test_$suite' --gtest_brief=1 --gtest_filter='*/$kind'")
    done
  done
  lines+=("'$bundle/test_backend' --gtest_brief=1 --gtest_filter='*/cuda_120'")
  for kind in cuda cuda_120 cuda_80 cuda_basic; do
    lines+=("'$bundle/test_cuda' --gtest_brief=1 --gtest_filter='*/$kind'")
  done
  together "${lines[@]}" "python3 -m pytest -q tests/cli/test_logits.py -k 'fixtures or demo or deep'" \
    "python3 -m pytest -q tests/cli/test_convert.py" \
    "GODWIT_TEST_DEVICE=cuda python3 -m pytest -q tests/server/test_embedder.py"
}

sanitize() {
  local tool kind lines=()
  local run="compute-sanitizer --error-exitcode 1 --print-limit 5 --kernel-name kns=godwit --tool"
  for tool in memcheck racecheck; do
    for kind in cuda cuda_80; do
      lines+=("$run $tool '$bundle/test_cuda' --gtest_brief=1 --gtest_filter='*EveryKernel*/$kind'")
    done
    lines+=("$run $tool '$bundle/test_model' --gtest_brief=1 --gtest_filter='*ReadAndWrite*/cuda:*ChangingABuffer*/cuda'")
    lines+=("$run $tool '$bundle/test_backend' --gtest_brief=1 --gtest_filter='*Sampling*/cuda'")
  done
  # These call cuBLASLt, which racecheck does not survive.
  lines+=("$run memcheck '$bundle/test_backend' --gtest_brief=1 --gtest_filter='*Operations*/cuda:*.*Quantised*/cuda'")
  together "${lines[@]}"
}

bench() {
  python3 bench/cuda.py "$bundle/godwit" --plot "$bundle/plot.svg"
}

quantised() {
  local weights path
  for path in --cuda-arch={90,80}; do
    for weights in --quant{,-nf4}=all --gguf-type={q4_k_m,q6_k,q8_0}; do
      "$bundle/godwit" bench --device cuda --shape 7.2b "$weights" "$path" --seconds 0.4 \
        --cells 1x1,8x1,32x1,128x1,512x1,1x1024 || return
    done
  done
  "$bundle/bench_calibrated_speed" cuda 7.2b 90 80
}

serving() {
  GODWIT_STATE_PRECISION=fp32 "$bundle/bench_engine" cuda 1.5b \
    1 32 512 {json,worst}:{1,32} turns memory &&
    "$bundle/godwit" bench --device cuda --shape 1.5b --state-precision fp32 --cells 256x1 &&
    GODWIT_LOAD_BINARY=$bundle/bench_server_load bench/server_load.sh 256 1024 \
      --device cuda --shape 1.5b --max-batch 256 --state-precision fp32 &&
    python3 bench/mixed_load.py "$bundle/godwit" -- --device cuda --shape 7.2b
}

speculation() {
  "$bundle/bench_speculation" cuda 7.2b draft:0.1b:0.74 edits:build-bundle/edits:120 \
    unhelped:{1,32,512} &&
    "$bundle/bench_speculation" cpu 1.5b:int8 edits:build-bundle/edits:20 &&
    "$bundle/bench_speculation" cuda demo chats
}

memory() {
  python3 bench/crowded.py "$bundle/godwit" -- --shape 7.2b
}

embedding() {
  "$bundle/bench_engine" cuda 0.1b embedding
}

sharing() (
  port=65379
  folder=$(mktemp -d -p /dev/shm)
  redis-server --bind 127.0.0.1 --port "$port" --save '' --loglevel warning &
  trap 'kill $!; rm -r "$folder"' EXIT
  GODWIT_STATE_PRECISION=fp32 "$bundle/bench_engine" cuda 1.5b "shared:redis://127.0.0.1:$port" &&
    GODWIT_STATE_PRECISION=fp16 "$bundle/bench_engine" cuda 1.5b "shared:"{"redis://127.0.0.1:$port","$folder"}
)

webgpu() {
  local suite kind lines=()
  for suite in adapters backend calibration model runtime engine scheduler; do
    for kind in webgpu webgpu_basic; do
      lines+=("'$bundle/test_$suite' --gtest_brief=1 --gtest_filter='*/$kind'")
    done
  done
  for suite in tests/server/test_*.py; do lines+=("python3 -m pytest -q -p no:cacheprovider $suite"); done
  GODWIT_REQUIRE_DEVICE=webgpu GODWIT_TEST_DEVICE=webgpu together "${lines[@]}"
}

# Such machines mostly have the instruction sets that CI lacks.
cpu() {
  local suite lines=()
  for suite in adapters backend model runtime; do
    lines+=("'$bundle/test_$suite' --gtest_brief=1 --gtest_filter='*/avx512*:*/avx_vnni:*/amx'")
  done
  GODWIT_REQUIRE_DEVICE=avx512,amx together "${lines[@]}"
}

(($# > 0)) || set -- tests sanitize bench quantised serving sharing speculation memory embedding \
  webgpu cpu
status=0
for part; do
  case $part in
    tests) tests ;;
    sanitize) sanitize ;;
    bench) bench ;;
    quantised) quantised ;;
    serving) serving ;;
    sharing) sharing ;;
    speculation) speculation ;;
    memory) memory ;;
    embedding) embedding ;;
    webgpu) webgpu ;;
    cpu) cpu ;;
    *) echo "no part is named $part" >&2 && false ;;
  esac || status=1
done
exit "$status"
