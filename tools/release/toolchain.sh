# shellcheck shell=bash disable=SC2034,SC2154
# The compilers of a release. Source this after setup.sh.

# wrap NAME COMMAND...: makes $tools/NAME run that command, since build systems expect one word.
wrap() {
  printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$tools/$1"
  chmod +x "$tools/$1"
}

# mend_libcxx FOLDER: corrects two things that libc++ 19 does on Windows.
mend_libcxx() {
  [[ ! -f $1/mended ]] || return 0
  # Godwit's strings are UTF-8, whatever the code page of the program that loads the C library.
  sed -i 's/AreFileApisANSI() ? CP_ACP : CP_OEMCP/CP_UTF8/' "$1/filesystem/path.cpp"
  # std::atomic::wait() would poll, and wake up to 16 ms late.
  sed -i -e "103r $root/tools/release/atomic_wait.inc" "$1/atomic.cpp"
  touch "$1/mended"
}

# Zig is Clang with libc++, and with the headers and import libraries of Windows, macOS and glibc.
# This sets `zig` to its folder.
use_zig() {
  local tool
  make_venv zig "$root/tools/release/requirements.txt"
  zig=$(echo "$venv"/lib/python*/site-packages/ziglang)
  mend_libcxx "$zig/lib/libcxx/src"
  export ZIG_GLOBAL_CACHE_DIR=$cache/zig ZIG_LOCAL_CACHE_DIR=$cache/zig
  for tool in cc c++; do wrap "$tool" "$zig/zig" "$tool" "$@" -s -fno-sanitize=undefined; done
  for tool in ar ranlib; do wrap "$tool" "$zig/zig" "$tool"; done
  compiler_licences=("$zig/lib/libcxx/LICENSE.TXT" "$zig/LICENSE")
}

# Zig's Clang lacks the headers for CUDA, so Debian's, of the same version, takes Zig's libraries.
use_clang_for_cuda() {
  wrap cuda-clang clang-19 --target=x86_64-windows-gnu -nostdlibinc \
    -stdlib++-isystem "$zig/lib/libcxx/include" -idirafter "$zig/lib/libc/include/any-windows-any" \
    -D__MSVCRT_VERSION__=0xE00 -D_WIN32_WINNT=0x0a00 \
    -D_LIBCPP_{ABI_NAMESPACE=__1,ABI_VERSION=1,DISABLE_VISIBILITY_ANNOTATIONS,PSTL_BACKEND_SERIAL} \
    -D_LIBCPP_{HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE,HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS}
}

# from_conda NAME PACKAGE...: sets `conda` to a folder with these packages of conda-forge.
from_conda() {
  conda=$cache/$1
  [[ ! -s $conda/conda-meta/history ]] || return 0
  have micromamba || { say "a release needs micromamba, for ${*:2}"; return 1; }
  micromamba create --quiet --yes --prefix "$conda" --override-channels --channel conda-forge "${@:2}" >&2
}

# NumPy needs libstdc++, which a bare root lacks.
python_from_conda() { from_conda "python-$1" "python=$1" libstdcxx pip; }

# GCC, which nvcc needs, with the headers and libraries of glibc 2.28.
use_old_glibc() {
  local tool
  from_conda gcc-12-glibc-2.28 gxx_impl_linux-64=12 sysroot_linux-64=2.28
  # Otherwise every program would look for libraries in this folder, on its users' machines.
  sed -i 's/%{!static:-rpath [^}]*}//' "$conda"/lib/gcc/*/*/specs
  for tool in cc c++ ar ranlib; do wrap "$tool" "$conda/bin/x86_64-conda-linux-gnu-$tool"; done
  compiler_licences=("$conda"/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION)
}

# use_toolchain TARGET: sets `tools` to a folder with cc, c++, ar, ranlib and toolchain.cmake, and
# `prefix` to the folder of its libraries. CMake will not see the system's.
use_toolchain() {
  local system=() roots nvcc
  target=$1
  tools=$cache/release/$target/tools
  prefix=$cache/release/$target/prefix
  roots=$prefix
  mkdir -p "$tools" "$prefix"
  case $target in
    linux-x86_64)
      use_old_glibc
      # CMake finds CUDA's libraries, and the parts of glibc that they need, only within these.
      roots+=";$("$tools/cc" -print-sysroot)"
      if nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc); then
        roots+=";$(readlink -f "${nvcc%/*}/..")"
      fi
      ;;
    linux-aarch64)
      use_zig -target aarch64-linux-gnu.2.28
      system=('CMAKE_SYSTEM_NAME Linux' 'CMAKE_SYSTEM_PROCESSOR aarch64')
      ;;
    windows-x86_64)
      # Without evex512, no function could ask for AVX-512.
      use_zig -target x86_64-windows-gnu -mcpu=x86_64+evex512
      use_clang_for_cuda
      compiler_licences+=("$zig/lib/libc/mingw/COPYING")
      system=('CMAKE_SYSTEM_NAME Windows' 'CMAKE_SYSTEM_PROCESSOR AMD64' 'CMAKE_RC_COMPILER llvm-windres-14')
      ;;
    macos-arm64)
      use_zig -target aarch64-macos.14.0
      # For check_macos.sh, which takes only their headers.
      prefix=$cache/release/linux-x86_64/prefix roots=$cache/release/linux-x86_64/prefix
      system=('CMAKE_SYSTEM_NAME Darwin' 'CMAKE_SYSTEM_PROCESSOR arm64'
        'CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool-14')
      ;;
    *) say "expected linux-x86_64, linux-aarch64 or windows-x86_64, but got $target" && return 1 ;;
  esac
  printf 'set(%s)\n' "${system[@]}" "CMAKE_C_COMPILER \"$tools/cc\"" \
    "CMAKE_CXX_COMPILER \"$tools/c++\"" "CMAKE_AR \"$tools/ar\" CACHE FILEPATH \"\"" \
    "CMAKE_RANLIB \"$tools/ranlib\" CACHE FILEPATH \"\"" "CMAKE_FIND_ROOT_PATH \"$roots\"" \
    "CMAKE_PREFIX_PATH \"$prefix\"" 'CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER' \
    CMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}' ONLY' >"$tools/toolchain.new"
  cmake -E copy_if_different "$tools/toolchain.new" "$tools/toolchain.cmake"
  export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig PKG_CONFIG_PATH=
}
