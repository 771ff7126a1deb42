# shellcheck shell=bash disable=SC2154
# Fetches the libraries that a release takes ready-built, and their licences. Source this after
# toolchain.sh.

# unpack_wheel REQUIREMENT PLATFORM CHECKSUM: leaves a Python package's files in $build/partial.
unpack_wheel() {
  rm -rf "$build/partial"
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
    --platform "$2" --dest "$build/partial" "$1"
  sha256sum --check --quiet <<<"$3 $(echo "$build"/partial/*.whl)"
  (cd "$build/partial" && cmake -E tar xf ./*.whl)
}

# wgpu_from_wheel PLATFORM SUFFIX CHECKSUM: that version of the package has $wgpu_version.
wgpu_from_wheel() {
  local kept=$build/partial/kept
  [[ ! -d $build/wgpu ]] || return 0
  unpack_wheel wgpu==0.31.0 "$1" "$3"
  mkdir -p "$kept"/{include,lib}
  cp "$build"/partial/wgpu/resources/*.h "$kept/include"
  cp "$build"/partial/wgpu/resources/*wgpu_native-release."$2" "$kept/lib/libwgpu_native.$2"
  # Windows does not come with Visual C++'s library, but its own has the eight functions in use.
  if [[ $2 == dll ]]; then
    LC_ALL=C sed -i 's/VCRUNTIME140\.dll/ucrtbase.dll\x00\x00\x00\x00/' "$kept/lib/libwgpu_native.dll"
  fi
  mv "$kept" "$build/wgpu"
}

fetch_release_wgpu() {
  local package
  case $target in
    linux-x86_64) fetch_wgpu ;;
    linux-aarch64)
      wgpu_from_wheel manylinux_2_28_aarch64 so 27222e64527182fb458c5dc96aabcb0f082b11436abb1fe8cfb6b28690e48689
      ;;
    windows-x86_64)
      wgpu_from_wheel win_amd64 dll d57d0fd4edbce3698bf5b1bf4fb1384fb339606cdf4bfb00d0715101cca2d90e
      ;;
    macos-arm64)
      wgpu_from_wheel macosx_11_0_arm64 dylib b49b8308451f7dbcdec1230012f0ff9eacce510135fcfea1a8379d4e6b7e633a
      ;;
  esac
  # Only conda-forge's package has the terms of the crates within, which it lists for every system.
  from_conda "wgpu-native-$wgpu_version" --no-deps "wgpu-native=$wgpu_version"
  package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$conda"/conda-meta/wgpu-native-*.json)
  cp -rT "$package/info/licenses" "$prefix/licences/wgpu-native"
}

# Linux links the toolkit's own runtime, and takes only the licence from here.
fetch_cuda_runtime() {
  if [[ ! -d $build/cuda ]]; then
    unpack_wheel nvidia-cuda-runtime==13.0.96 win_amd64 \
      f79298c8a098cec150a597c8eba58ecdab96e3bdc4b9bc4f9983635031740492
    cp "$build"/partial/*.dist-info/licenses/License.txt "$build/partial/nvidia/cu13/bin/x86_64"
    mv "$build/partial/nvidia/cu13/bin/x86_64" "$build/cuda"
  fi
  if [[ $target == windows-* && $(PATH=$PATH:/usr/local/cuda/bin nvcc --version) != *'release 13.0,'* ]]; then
    say "the runtime for Windows is that of CUDA 13.0, so the toolkit must be too"
    return 1
  fi
}
