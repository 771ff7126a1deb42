# shellcheck shell=bash
# What run.sh, test.sh, .ci/run and tools/lint.sh share: installing packages and building.
# Source this file. Its functions write only to standard error and leave standard input unread,
# because both belong to the program that runs next.
#
#   GODWIT_CUDA        AUTO, ON or OFF
#   GODWIT_WEBGPU      AUTO, ON or OFF
#   GODWIT_CMAKE_ARGS  further -DNAME=VALUE options, separated by spaces
#
# As with any CMake option, build/ remembers these until they are given anew.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$root/build
# What is slow to fetch or to build is kept outside the clone, so that a fresh one starts warm.
cache=${XDG_CACHE_HOME:-${HOME:-}/.cache}/godwit

# Debian's names. Of "a|b" either will do, and the first is installed.
packages=(
  ca-certificates cmake g++ ninja-build python3 python3-pip libcli11-dev libfmt-dev libssl-dev
  libpcre2-dev libtomlplusplus-dev libutf8proc-dev libxxhash-dev libzip-dev nlohmann-json3-dev
  'libcurl4-openssl-dev|libcurl4-gnutls-dev' 'libboost1.81-dev|libboost1.83-dev' prometheus-cpp-dev
  libdeflate-dev libedit-dev libhiredis-dev libjs-marked libvulkan1 zlib1g-dev
  'libboost-url1.81-dev|libboost-url1.83-dev' libfast-float-dev libjwt-dev libspdlog-dev
  libcbor-dev libsqlite3-dev libutfcpp-dev rapidjson-dev
  libjs-katex node-prismjs
)
# The Vulkan drivers of AMD's and Intel's GPUs. They are large, so a machine without a GPU is spared.
if compgen -G '/dev/dri/renderD*' >/dev/null; then packages+=(mesa-vulkan-drivers); fi

say() { printf 'godwit: %s\n' "$*" >&2; }

have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
  local names states
  IFS='|' read -ra names <<<"$1"
  states=$(dpkg-query --show --showformat='${Status}\n' "${names[@]}" 2>/dev/null) || true
  [[ $states == *'ok installed'* ]]
}

apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=120 \
    --no-install-recommends --no-remove "$@"
}

apt_install() {
  # One broken source fails the update, though the others may have all that is needed.
  apt_get update || true
  apt_get install "$@" && return
  # An interrupted installation blocks every later one until it is finished.
  as_root env DEBIAN_FRONTEND=noninteractive dpkg --configure -a || true
  apt_get --fix-broken install && apt_get install "$@"
}

# install_packages PACKAGE...: installs those that are missing. If it cannot, it says so and
# succeeds all the same, since their contents may have come another way.
install_packages() {
  local package missing=()
  if ! have apt-get || ! have dpkg-query; then
    say "there is no apt here; going on in the hope of equivalents to Debian's ${*%%|*}"
    return
  fi
  for package; do
    is_installed "$package" || missing+=("${package%%|*}")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing ${missing[*]}"
  apt_install "${missing[@]}" </dev/null >&2 ||
    say "that failed; going on without. To install them, run as root: apt-get install ${missing[*]}"
}

# make_venv NAME REQUIREMENTS: sets `venv` to a Python environment with the packages of that file.
make_venv() {
  venv=$cache/$1-$(cksum <"$2" | cut -d ' ' -f 1)
  [[ -f $venv/complete ]] && "$venv/bin/python" -m pip --version >/dev/null 2>&1 && return
  install_packages python3-venv
  say "installing the Python packages of $2"
  python3 -m venv --clear "$venv" </dev/null >&2 &&
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$2" </dev/null >&2 &&
    touch "$venv/complete"
}

wgpu_version=27.0.4.0

# wgpu_from_conda FOLDER and wgpu_from_release FOLDER unpack wgpu-native somewhere within it.
wgpu_from_conda() {
  local tool
  for tool in micromamba mamba conda; do
    have "$tool" && "$tool" create --quiet --yes --prefix "$1/$tool" --override-channels \
      --channel conda-forge --no-deps "wgpu-native=$wgpu_version" webgpu-headers=0.0.0.2024.11.12 &&
      return
  done
}

wgpu_from_release() {
  local system checksum
  case $(uname -sm) in
    'Linux x86_64') system=linux-x86_64 checksum=271481ef76fbf3ea09631a6079e9493636ecf813cd9c92306c44a1a452991ba1 ;;
    'Linux aarch64') system=linux-aarch64 checksum=a2f22248200997b69373273b10d50a58164f6ed840877289f3e46bff317b134e ;;
    'Darwin x86_64') system=macos-x86_64 checksum=660fe9be59b555ec1d7c839e5cf8b6c71762938af61ab444a7a58dd87970dba2 ;;
    'Darwin arm64') system=macos-aarch64 checksum=15367c26fdbe6892db35007d39f3883593384e777360b70e6bd704cb5dedde53 ;;
    *) return 1 ;;
  esac
  have curl || install_packages curl
  curl --fail --location --silent --show-error --connect-timeout 20 --speed-time 30 --output "$1/wgpu.zip" \
    "https://github.com/gfx-rs/wgpu-native/releases/download/v$wgpu_version/wgpu-$system-release.zip" || return
  if [[ $(cmake -E sha256sum "$1/wgpu.zip") != "$checksum "* ]]; then
    say "the download of wgpu-native does not have the expected checksum"
    return 1
  fi
  (cd "$1" && cmake -E tar xf wgpu.zip)
}

# Puts wgpu-native's library and two headers in build/wgpu, unless they are there. If it cannot, it
# says so and succeeds all the same.
fetch_wgpu() {
  local from work=$build/wgpu.partial
  [[ ! -d $build/wgpu ]] || return 0
  say "fetching wgpu-native $wgpu_version"
  for from in conda release; do
    rm -rf "$work"
    mkdir -p "$work"/{fetched,kept/include,kept/lib}
    "wgpu_from_$from" "$work/fetched" || continue
    find "$work/fetched" \( -name webgpu.h -o -name wgpu.h \) -exec cp {} "$work/kept/include" \;
    find "$work/fetched" -name 'libwgpu_native.*' ! -name '*.a' -exec cp {} "$work/kept/lib" \;
    mv "$work/kept" "$build/wgpu"
    rm -rf "$work" "$build/build.ninja" # CMake must look again.
    return
  done
  rm -rf "$work"
  say "neither conda-forge nor its upstream release gave wgpu-native; building without WebGPU"
}

# cache_has -DNAME=VALUE...: whether build/ was configured with these values.
cache_has() {
  local option values
  values=$'\n'$(sed 's/^\([^:=]*\):[A-Z]*=/\1=/' "$build/CMakeCache.txt" 2>/dev/null)$'\n'
  for option; do
    [[ $values == *$'\n'"${option#-D}"$'\n'* ]] || return 1
  done
}

# False too for a build folder that was moved here, or made for another generator.
is_configured() {
  [[ -f $build/build.ninja ]] &&
    cache_has -DCMAKE_GENERATOR=Ninja "-DCMAKE_HOME_DIRECTORY=$root" "$@"
}

is_built() {
  [[ $(ninja -C "$build" -n "$1" 2>&1) == *'no work to do'* ]]
}

# A failure leaves the options as they were, so that a bad one does not spoil the next run.
configure() {
  local values=$build/CMakeCache.txt saved=$build/CMakeCache.saved
  cache_has -DCMAKE_GENERATOR=Ninja "-DCMAKE_HOME_DIRECTORY=$root" || rm -f "$values"
  rm -f "$saved"
  [[ ! -f $values ]] || cp "$values" "$saved"
  if cmake -S "$root" --preset release "$@"; then
    rm -f "$saved"
    return
  fi
  rm -f "$values"
  [[ ! -f $saved ]] || mv "$saved" "$values"
  return 1
}

# prepare TARGET [-DNAME=VALUE...]: brings a target in build/ up to date, with the `packages` that
# it needs. Quick and silent if there is nothing to do.
prepare() (
  local target=$1 given
  shift
  exec </dev/null >&2
  read -ra given <<<"${GODWIT_CUDA:+-DGODWIT_CUDA=$GODWIT_CUDA} \
    ${GODWIT_WEBGPU:+-DGODWIT_WEBGPU=$GODWIT_WEBGPU} ${GODWIT_CMAKE_ARGS:-}"
  set -- "$@" ${given[@]+"${given[@]}"}

  mkdir -p "$build"
  # Two builds in one folder would damage each other.
  exec 9>"$build/.lock"
  if have flock && ! flock --nonblock 9; then
    say "waiting for another build in $build"
    flock 9
  fi

  if is_configured "$@" && is_built "$target"; then return; fi
  if [[ $(uname) == Darwin ]]; then
    # shellcheck source=tools/homebrew.sh
    source "$root/tools/homebrew.sh"
    install_from_homebrew || return
  else
    install_packages "${packages[@]}"
  fi
  cache_has -DGODWIT_WEBGPU=OFF && : "${GODWIT_WEBGPU:=OFF}"
  [[ ${GODWIT_WEBGPU:-} == OFF ]] || fetch_wgpu
  if is_configured "$@" || configure "$@"; then
    cmake --build "$build" --target "$target" && return
  fi
  say "the build failed for the reason above. Mend that and run this again; it will resume."
  return 1
)
