#!/usr/bin/env bash
# Installs what is missing, builds build/godwit, and runs it with the given arguments.
# tools/setup.sh lists the environment variables that change the build.
set -euo pipefail

# What to run when there are no arguments.
(($# > 0)) || set -- generate -p "A rainbow is" -n 200

# shellcheck source=tools/setup.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/tools/setup.sh"
prepare godwit
exec "$build/godwit" "$@"
