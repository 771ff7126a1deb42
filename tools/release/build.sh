# shellcheck shell=bash
# What release.sh and its checks share: a build of Godwit with a release's compiler and
# libraries, in build-TARGET. Source this file.

# shellcheck source=tools/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../setup.sh"
# shellcheck source=tools/release/sources.sh
source "$root/tools/release/sources.sh"
# shellcheck source=tools/release/toolchain.sh
source "$root/tools/release/toolchain.sh"
# shellcheck source=tools/release/libraries.sh
source "$root/tools/release/libraries.sh"
# shellcheck source=tools/release/binaries.sh
source "$root/tools/release/binaries.sh"

with_cuda() { [[ ${GODWIT_CUDA:-ON} != OFF && $target == *-x86_64 ]]; }

# prepare_release TARGET: sets `build`, and fetches and builds all that Godwit needs.
prepare_release() {
  install_packages "${packages[@]}" binutils clang-19 dpkg-dev llvm-14 make patch perl tcl xz-utils
  use_toolchain "$1"
  if [[ $target == windows-* ]] && with_cuda; then # It takes the kernels of the Linux build.
    prepare_release linux-x86_64
    configure_release -DGODWIT_TESTS=OFF
    cmake --build "$build" --target godwit_cuda
    use_toolchain "$1"
  fi
  build=$root/build-$target
  mkdir -p "$build"
  update_sources
  build_libraries
  fetch_release_wgpu
  if with_cuda; then fetch_cuda_runtime; fi
}

# configure_release [-DNAME=VALUE...]
configure_release() {
  local options=(-DGODWIT_WEBGPU=ON "-DGODWIT_WGPU_DIR=$build/wgpu" -DGODWIT_CCACHE=OFF
    -DCMAKE_INSTALL_LIBDIR=lib)
  # What the static libraries need in their turn.
  local libraries=("$prefix"/lib/lib{jansson,b64,ssl,crypto,z}.a)
  if with_cuda; then options+=(-DGODWIT_CUDA=ON); else options+=(-DGODWIT_CUDA=OFF); fi
  case $target in
    linux-x86_64)
      libraries+=("$prefix/lib/libtinfo.a" -static-libgcc -static-libstdc++ -ldl -pthread)
      options+=("-DCMAKE_CUDA_HOST_COMPILER=$tools/c++"
        "-DCMAKE_CUDA_ARCHITECTURES=${GODWIT_CUDA_ARCHITECTURES:-75-real;80-real;90-real;100-real;120}")
      ;;
    windows-x86_64)
      libraries+=(-l{advapi32,api-ms-win-core-synch-l1-2-0,bcrypt,crypt32,shell32,user32,ws2_32})
      options+=(-DCMAKE_INSTALL_BINDIR=. "-DGODWIT_KERNELS_FROM=$root/build-linux-x86_64"
        "-DGODWIT_CUDA_CLANG=$tools/cuda-clang" "-DGODWIT_CUDA_RUNTIME=$build/cuda/cudart64_13.dll"
        "-DCMAKE_CXX_FLAGS=$(echo -D{CURL_STATICLIB,PCRE2_STATIC,UTF8PROC_STATIC,ZIP_STATIC})")
      ;;
    linux-aarch64)
      libraries+=("$prefix/lib/libtinfo.a")
      # The C++ interface would be libc++'s, which a program built with GCC cannot use.
      echo '{ global: godwit_*; local: *; };' >"$build/exports.map"
      # Zig strips as it links.
      options+=(-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON -DCMAKE_STRIP=true
        -DCMAKE_CXX_FLAGS=-D_LIBCPP_ENABLE_EXPERIMENTAL
        "-DCMAKE_SHARED_LINKER_FLAGS=-Wl,--version-script=$build/exports.map")
      ;;
  esac
  cmake -S "$root" --preset release -B "$build" --toolchain "$tools/toolchain.cmake" --no-warn-unused-cli \
    "${options[@]}" "-DCMAKE_CXX_STANDARD_LIBRARIES=$(printf '"%s" ' "${libraries[@]}")" "$@"
}
