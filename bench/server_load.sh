#!/usr/bin/env bash
# Starts a server on a free port, runs bench_server_load on it once to warm it up and once to
# measure, and stops it.
#
#   bench/server_load.sh STREAMS TOKENS [FLAGS OF SERVE...]
#
# GODWIT_BINARY and GODWIT_LOAD_BINARY name the two programs, if they are not in build/.
set -euo pipefail

build=$(dirname -- "${BASH_SOURCE[0]}")/../build
client=${GODWIT_LOAD_BINARY:-$build/bench/bench_server_load}
streams=${1:?the number of streams} tokens=${2:?the number of tokens in each}
shift 2

log=$(mktemp)
"${GODWIT_BINARY:-$build/godwit}" serve --port 0 "$@" 2>"$log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"; cat "$log" >&2; rm "$log"' EXIT

until grep -q '] Serving ' "$log"; do
  kill -0 "$server"
  sleep 0.1
done
port=$(sed -n 's/.*] Listening on .*://p' "$log")
"$client" "$port" "$streams" 8 >/dev/null
"$client" "$port" "$streams" "$tokens"
