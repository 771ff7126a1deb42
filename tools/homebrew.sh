# shellcheck shell=bash disable=SC2154
# What a build needs on macOS, where setup.sh sources this. It must suit the system's Bash 3.2.

# The system has curl, libedit, SQLite and zlib.
formulae=(
  boost cli11 cmake fast_float fmt hiredis jansson libcbor libdeflate libzip ninja nlohmann-json
  node openssl@3 pcre2 prometheus-cpp python rapidjson spdlog tomlplusplus utf8cpp utf8proc xxhash
)
# For what Homebrew lacks.
extras=$cache/macos

# Homebrew has only libjwt 3, whose interface is another.
build_libjwt() (
  local checksum=b8b257da9b64ba9075fce3a3f670ae02dee7fc95ab7009a2e1ad60905e3f8d48 homebrew
  homebrew=$(brew --prefix)
  cd "$extras" || return
  curl --fail --location --silent --show-error --output libjwt.tar.bz2 \
    https://github.com/benmcollins/libjwt/releases/download/v1.17.0/libjwt-1.17.0.tar.bz2 || return
  if [[ $(cmake -E sha256sum libjwt.tar.bz2) != "$checksum "* ]]; then
    say "the download of libjwt does not have the expected checksum"
    return 1
  fi
  tar -xf libjwt.tar.bz2 && cd libjwt-1.17.0 && touch config.h && cp include/jwt.h .. &&
    cc -O2 -shared -DHAVE_OPENSSL -I. -Iinclude "-I$homebrew/include" libjwt/{base64,jwt,jwt-openssl}.c \
      "-L$homebrew/lib" -lcrypto -ljansson -o "$extras/libjwt.dylib"
)

install_from_homebrew() {
  local formula missing=() modules=$extras/node_modules
  if ! have brew; then
    say "on macOS, the libraries come from Homebrew. Install it from https://brew.sh"
    return 1
  fi
  for formula in "${formulae[@]}"; do
    [[ -d ${HOMEBREW_PREFIX:=$(brew --prefix)}/opt/$formula ]] || missing+=("$formula")
  done
  if ((${#missing[@]} > 0)); then
    say "installing ${missing[*]}"
    brew install "${missing[@]}" || return
  fi
  mkdir -p "$extras"
  [[ -f $extras/libjwt.dylib ]] || build_libjwt || return
  [[ -f $extras/package-lock.json ]] ||
    npm install --prefix "$extras" --ignore-scripts katex@0.16.4 marked@4.2.3 prismjs@1.29.0 || return
  export CMAKE_LIBRARY_PATH=$extras
  export CMAKE_INCLUDE_PATH=$extras:$modules/katex/dist:$modules/marked/lib:$modules/prismjs/components
}
