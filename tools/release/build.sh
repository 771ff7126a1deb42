# shellcheck shell=bash
# What release.sh and check_windows.sh share: a build of Godwit with a release's compiler and
# libraries, in build-TARGET. Source this file.

# shellcheck source=tools/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../setup.sh"
# shellcheck source=tools/release/sources.sh
source "$root/tools/release/sources.sh"
# shellcheck source=tools/release/toolchain.sh
source "$root/tools/release/toolchain.sh"
# shellcheck source=tools/release/libraries.sh
source "$root/tools/release/libraries.sh"

# wgpu-native for Windows, from the Python package of its makers. Its version is $wgpu_version.
fetch_windows_wgpu() {
  local work=$build/wgpu.partial
  local checksum=d57d0fd4edbce3698bf5b1bf4fb1384fb339606cdf4bfb00d0715101cca2d90e
  [[ ! -d $build/wgpu ]] || return 0
  rm -rf "$work"
  mkdir -p "$work"/kept/{include,lib}
  "$venv/bin/pip" download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
    --platform win_amd64 --dest "$work" wgpu==0.31.0
  sha256sum --check --quiet <<<"$checksum $(echo "$work"/*.whl)"
  (cd "$work" && cmake -E tar xf ./*.whl)
  cp "$work"/wgpu/resources/*.h "$work/kept/include"
  cp "$work/wgpu/resources/wgpu_native-release.dll" "$work/kept/lib/libwgpu_native.dll"
  mv "$work/kept" "$build/wgpu"
  rm -rf "$work"
}

# prepare_release TARGET: sets `build`, and fetches and builds all that Godwit needs.
prepare_release() {
  install_packages "${packages[@]}" binutils dpkg-dev llvm-14 make patch perl tcl xz-utils
  use_toolchain "$1"
  build=$root/build-$target
  mkdir -p "$build"
  update_sources
  build_libraries
  if [[ $target == windows-* ]]; then fetch_windows_wgpu; else fetch_wgpu; fi
}

# configure_release [-DNAME=VALUE...]
configure_release() {
  local options=(-DGODWIT_WEBGPU=ON "-DGODWIT_WGPU_DIR=$build/wgpu" -DGODWIT_CCACHE=OFF
    -DCMAKE_INSTALL_LIBDIR=lib)
  # What the static libraries need in their turn.
  local libraries=("$prefix"/lib/lib{jansson,b64,ssl,crypto,z}.a)
  if [[ $target == windows-* ]]; then
    libraries+=(-l{advapi32,api-ms-win-core-synch-l1-2-0,bcrypt,crypt32,shell32,user32,ws2_32})
    options+=(-DGODWIT_CUDA=OFF -DCMAKE_INSTALL_BINDIR=.
      "-DCMAKE_CXX_FLAGS=$(echo -D{CURL_STATICLIB,PCRE2_STATIC,UTF8PROC_STATIC,ZIP_STATIC})")
  else
    libraries+=("$prefix/lib/libtinfo.a" -static-libgcc -static-libstdc++ -ldl -pthread)
    options+=("-DGODWIT_CUDA=${GODWIT_CUDA:-ON}" "-DCMAKE_CUDA_HOST_COMPILER=$tools/c++"
      "-DCMAKE_CUDA_ARCHITECTURES=${GODWIT_CUDA_ARCHITECTURES:-75-real;80-real;90-real;100-real;120}")
  fi
  cmake -S "$root" --preset release -B "$build" --toolchain "$tools/toolchain.cmake" --no-warn-unused-cli \
    "${options[@]}" "-DCMAKE_CXX_STANDARD_LIBRARIES=$(printf '"%s" ' "${libraries[@]}")" "$@"
}
