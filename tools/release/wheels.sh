# shellcheck shell=bash disable=SC2154
# Makes the manylinux wheels from the objects of the Linux archive. Source this after build.sh.

# make_wheel PYTHON_VERSION TAG STAGE: the last is the archive's folder.
make_wheel() {
  local work python requirements
  python_from_conda "$1"
  python=$conda/bin/python
  mapfile -t requirements < <(sed -n '/^requires = /s/[^"]*"\([^"]*\)"]\?/\1\n/gp' "$root/pyproject.toml" | grep .)
  "$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore "${requirements[@]}"
  configure_release -U '*Python*' -U 'nanobind*' -U 'NB_*' -DGODWIT_PYTHON=ON "-DPython_EXECUTABLE=$python" \
    "-DPython_INCLUDE_DIR=$conda/include/python$1" "-Dnanobind_DIR=$("$python" -m nanobind --cmake_dir)" \
    "-DCMAKE_PROJECT_godwit_INCLUDE=$root/tools/release/StableAbi.cmake"
  cmake --build "$build" --target godwit_python

  work=$(mktemp -d) # Within the clone, .gitignore would leave its files out.
  mkdir -p "$work"/godwit/lib
  cp "$root"/python/godwit/{*.py,*.pyi,py.typed} "$work/godwit"
  cp -r "$3"/{bin,licences} "$work/godwit"
  cp -r "$3/lib/godwit" "$work/godwit/lib"
  cmake --install "$build" --component python --prefix "$work/godwit" --strip >/dev/null
  check_linux_binary "$work"/godwit/_native.*.so
  "$python" -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation \
    -Cwheel.{cmake=false,platlib=true,"packages=$work/godwit","tags=$2-manylinux_2_28_x86_64"} \
    "-Cbuild-dir=$work/build" --wheel-dir "$root/dist" "$root"
  rm -rf "$work"
}

# nanobind can use the stable ABI from Python 3.12 on.
make_wheels() {
  make_wheel 3.11 cp311-cp311 "$1"
  make_wheel 3.12 cp312-abi3 "$1"
}
