#!/usr/bin/env bash
# Checks the format and style of every C++, CUDA, Python, JavaScript and shell file. It installs
# the tools.
#
#   tools/lint.sh [sources] [tidy]
#
# `sources` needs no build. `tidy` runs clang-tidy on the build that ./test.sh leaves in build/.
# With no argument it runs both.
set -euo pipefail

# shellcheck source=tools/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"

ruff=0.17.8
mypy=2.5.0
venv=$cache/ruff-$ruff-mypy-$mypy

cd "$root"

install_packages clang-19 clang-format-19 clang-tidy-19 eslint git node-typescript \
  python3-venv shellcheck
if [[ ! -f $venv/complete ]] || ! "$venv/bin/mypy" --version >/dev/null; then
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "ruff==$ruff" "mypy==$mypy"
  touch "$venv/complete"
fi

# Sets `files` to the files that match any of the patterns, committed or not.
select_files() {
  local file
  files=()
  while IFS= read -r -d '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "$@")
  wait $!
}

failed=()
check() {
  local name=$1
  shift
  say "$name"
  "$@" || failed+=("$name")
}

check_sources() {
  select_files '*.c' '*.cpp' '*.cu' '*.cuh' '*.h' '*.hpp'
  check clang-format clang-format-19 --dry-run --Werror "${files[@]}"

  select_files '*.sh' .ci/run
  check shellcheck shellcheck --external-sources "${files[@]}"

  check "ruff check" "$venv/bin/ruff" check
  check "ruff format" "$venv/bin/ruff" format --check

  # A folder at a time, because scripts in different folders may have the same name.
  select_files '*.py' ':!tests'
  while IFS= read -r folder; do
    check "mypy $folder" "$venv/bin/mypy" "$folder"/*.py
  done < <(dirname -- "${files[@]}" | sort -u)

  # A Node.js that is not Debian's does not look for modules where Debian keeps them.
  check eslint env NODE_PATH=/usr/share/nodejs eslint --format unix web
  check tsc tsc --project web
}

check_tidy() {
  select_files '*.cpp' ':!*/macos/*' ':!*/windows/*' # These need their systems' headers.
  check clang-tidy python3 tools/tidy.py --build "$build" --cache "$cache/tidy" "${files[@]}"
}

(($# > 0)) || set -- sources tidy
for part; do
  case $part in
    sources) check_sources ;;
    tidy) check_tidy ;;
    *) check "no part is named $part" false ;;
  esac
done

if ((${#failed[@]} > 0)); then
  say "lint failed:$(printf ' [%s]' "${failed[@]}")"
  exit 1
fi
say "lint passed"
