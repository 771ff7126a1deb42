#!/usr/bin/env bash
# Installs what is missing, and builds build/godwit_VERSION_ARCHITECTURE.deb.
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/setup.sh"

prepare all
install_packages dpkg-dev file
cd "$build"
umask 022
rm -f godwit_*.deb
cpack -D CPACK_COMPONENTS_ALL='Unspecified;service' >&2
ls "$build"/godwit_*.deb
