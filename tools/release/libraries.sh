# shellcheck shell=bash disable=SC2154
# Builds the libraries of a release into $prefix: static, and with only the parts that Godwit uses.
# Source this after sources.sh and toolchain.sh.

# library PACKAGE SUITE BUILDER [OPTION...]: builds a source package, unless that version has been
# built with these options. The builder runs in a folder of its own, and resumes if interrupted.
library() {
  local work
  fetch_source "$1" "$2"
  work=$prefix/../work/${source##*/}-$(cksum <<<"${*:3} $(declare -f "$3")" | cut -d ' ' -f 1)
  [[ $(cat "$prefix/built/$1" 2>/dev/null) != "$work" ]] || return 0
  say "building ${source##*/} for $target"
  mkdir -p "$work" "$prefix"/{built,include,lib,licences}
  set +e # Within a condition, a failed step would not stop the builder.
  (set -e && cd "$work" && "${@:3}") >"$work/log" 2>&1
  local status=$?
  set -e
  ((status == 0)) || { tail -n 40 "$work/log" >&2 && return 1; }
  cp "$source/debian/copyright" "$prefix/licences/$1"
  echo "$work" >"$prefix/built/$1"
  rm -rf "$work"
}

with_cmake() {
  [[ -f build.ninja ]] || cmake -S "$source" -G Ninja --toolchain "$tools/toolchain.cmake" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE='-O2 -DNDEBUG' -DBUILD_SHARED_LIBS=OFF \
    -DBUILD_TESTING=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_CXX_STANDARD=17 \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib "$@"
  ninja -j "$(nproc)"
  cmake --install .
}

# from_files NAME HEADERS FILE...: for a library that is a few files and no configuration. They are
# compiled with CFLAGS.
from_files() {
  local headers flags file
  read -ra headers <<<"$2"
  read -ra flags <<<"${CFLAGS:-}"
  (cd "$source" && cp -r "${headers[@]}" "$prefix/include")
  for file in "${@:3}"; do
    "$tools/cc" -O2 -fPIC -I. -I"$prefix/include" "${flags[@]}" -c "$source/$file" -o "${file##*/}.o"
  done
  rm -f "$prefix/lib/lib$1.a"
  "$tools/ar" rcs "$prefix/lib/lib$1.a" ./*.o
}

build_zlib() {
  from_files z 'zlib.h zconf.h' {adler32,crc32,deflate,inf{fast,late,trees},trees,zutil}.c
}

build_xxhash() { from_files xxhash xxhash.h xxhash.c; }

build_sqlite() {
  if [[ ! -f $source/sqlite3.c ]]; then
    mkdir -p joined
    (cd joined && "$source/configure" --disable-tcl && make sqlite3.c && cp sqlite3.{h,c} "$source")
  fi
  CFLAGS='-Os -DSQLITE_OMIT_LOAD_EXTENSION' from_files sqlite3 sqlite3.h sqlite3.c
}

build_libb64() { from_files b64 include/b64 src/c{de,en}code.c; }

build_libjwt() {
  touch config.h
  CFLAGS=-D_GNU_SOURCE from_files jwt include/jwt.h libjwt/{jwt,jwt-openssl}.c
}

build_openssl() {
  [[ -f Makefile ]] || CC=$tools/cc AR=$tools/ar RANLIB=$tools/ranlib "$source/Configure" "$@" -O2 \
    --prefix="$prefix" --libdir=lib --openssldir=/etc/ssl \
    no-{apps,autoload-config,docs,dso,engine,legacy,makedepend,module,shared,tests,ui-console} \
    no-{argon2,aria,bf,blake2,camellia,cast,cmac,cmp,cms,comp,ct,des,dgram,dsa,dtls,ec2m,idea} \
    no-{md4,mdc2,ml-dsa,ocb,ocsp,psk,quic,rc2,rc4,rfc3779,rmd160,scrypt,seed,siphash,siv,slh-dsa} \
    no-{sm2,sm3,sm4,srp,srtp,ssl-trace,ts,whirlpool}
  make -j "$(nproc)" install_dev
}

with_configure() {
  [[ -f Makefile ]] || CC=$tools/cc AR=$tools/ar RANLIB=$tools/ranlib CFLAGS='-O2 -fPIC' \
    CPPFLAGS=-I$prefix/include LDFLAGS=-L$prefix/lib "$source/configure" --prefix="$prefix" \
    ${triple:+"--host=$triple"} "$@"
}

# Only the part that reads the descriptions of terminals, from wherever distributions keep them.
build_ncurses() {
  with_configure --without-{ada,cxx,debug,manpages,progs,tests} --with-termlib --enable-overwrite \
    --with-terminfo-dirs=/etc/terminfo:/lib/terminfo:/usr/share/terminfo \
    --with-default-terminfo-dir=/usr/share/terminfo
  make -C include install
  make -C ncurses -j "$(nproc)" ../lib/libtinfo.a
  cp lib/libtinfo.a "$prefix/lib"
}

build_libedit() {
  with_configure --disable-{shared,examples}
  # Debian's patches make the generated files look out of date.
  make -j "$(nproc)" -C src install {ACLOCAL,AUTOCONF,AUTOHEADER,AUTOMAKE}=:
}

# The libraries that are only headers are this machine's. Links keep its C library off the path.
add_headers() {
  local name
  mkdir -p "$prefix"/{include,lib/cmake/{Boost,tomlplusplus},licences,share/cmake}
  for name in boost CLI fast_float nlohmann rapidjson toml++ utf8cpp; do
    ln -sfn "/usr/include/$name" "$prefix/include/$name"
  done
  cp -a /usr/share/cmake/{CLI11,nlohmann_json} "$prefix/share/cmake"
  cp -a /usr/lib/cmake/FastFloat "$prefix/lib/cmake"
  cp -a "$root"/tools/release/Boost*.cmake "$prefix/lib/cmake/Boost"
  cp -a "$root/tools/release/tomlplusplusConfig.cmake" "$prefix/lib/cmake/tomlplusplus"
  for name in libboost1.81-dev libcli11-dev libfast-float-dev libjs-katex libjs-marked \
    libtomlplusplus-dev libutfcpp-dev nlohmann-json3-dev node-prismjs rapidjson-dev; do
    cp "/usr/share/doc/$name/copyright" "$prefix/licences/${name%-dev}"
  done
  [[ $prefix/lib/libboost_url.a -nt /usr/include/boost/url/src.hpp ]] && return
  echo '#include <boost/url/src.hpp>' >"$tools/url.cpp"
  "$tools/c++" -std=c++20 -O1 -fPIC -I"$prefix/include" -c "$tools/url.cpp" -o "$tools/url.o"
  "$tools/ar" rcs "$prefix/lib/libboost_url.a" "$tools/url.o"
}

# Libraries in C come from Debian 13. Those in C++ come from Debian 12, as for the tests, since
# their interfaces change between versions.
build_libraries() {
  local curl=(-DCURL_USE_OPENSSL=ON -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none) triple=
  add_headers
  case $target in
    linux-x86_64) library openssl trixie build_openssl linux-x86_64 -fPIC ;;
    linux-aarch64)
      library openssl trixie build_openssl linux-aarch64 -fPIC
      triple=aarch64-linux-gnu
      ;;
    windows-x86_64)
      library openssl trixie build_openssl mingw64
      curl=(-DCURL_USE_SCHANNEL=ON -DENABLE_UNICODE=ON) # It uses the system's certificates.
      ;;
  esac
  if [[ $target != windows-* ]]; then
    library ncurses bookworm build_ncurses
    library libedit bookworm build_libedit
  fi
  library zlib trixie build_zlib
  library curl trixie with_cmake "${curl[@]}" -DHTTP_ONLY=ON -DBUILD_{CURL_EXE,EXAMPLES}=OFF \
    -DBUILD_{LIBCURL,MISC}_DOCS=OFF -DCURL_{BROTLI,ZLIB,ZSTD}=OFF -DCURL_USE_LIB{PSL,SSH2}=OFF \
    -DUSE_{LIBIDN2,NGHTTP2}=OFF -DCURL_DISABLE_NTLM=ON -DPICKY_COMPILER=OFF -DCMAKE_UNITY_BUILD=ON
  library hiredis trixie with_cmake -DDISABLE_TESTS=ON -DENABLE_NUGET=OFF
  library jansson bookworm with_cmake -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
  library libb64 trixie build_libb64
  library libjwt trixie build_libjwt
  library libcbor trixie with_cmake -DWITH_EXAMPLES=OFF -DSANITIZE=OFF \
    -DCMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE=OFF
  library libdeflate trixie with_cmake -DLIBDEFLATE_BUILD_{GZIP,SHARED_LIB}=OFF \
    -DLIBDEFLATE_COMPRESSION_SUPPORT=OFF
  library libzip trixie with_cmake -DBUILD_{DOC,EXAMPLES,OSSFUZZ,REGRESS,TOOLS}=OFF \
    -DENABLE_{BZIP2,COMMONCRYPTO,GNUTLS,LZMA,MBEDTLS,OPENSSL,WINDOWS_CRYPTO,ZSTD}=OFF
  library pcre2 trixie with_cmake -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_{PCRE2GREP,TESTS}=OFF \
    -DPCRE2_STATIC_PIC=ON
  library sqlite3 trixie build_sqlite
  library utf8proc trixie with_cmake
  library xxhash trixie build_xxhash
  library fmtlib bookworm with_cmake -DFMT_{DOC,TEST}=OFF
  library spdlog bookworm with_cmake -DSPDLOG_FMT_EXTERNAL=ON -DSPDLOG_BUILD_EXAMPLE=OFF \
    -DCMAKE_UNITY_BUILD=ON
  library prometheus-cpp bookworm with_cmake -DENABLE_{COMPRESSION,PULL,PUSH,TESTING}=OFF \
    -DUSE_THIRDPARTY_LIBRARIES=OFF -DCMAKE_UNITY_BUILD=ON
}

build_test_libraries() {
  library googletest bookworm with_cmake -DCMAKE_CXX_FLAGS_RELEASE=-O0
  library rapidcheck trixie with_cmake -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DRC_ENABLE_GTEST=ON \
    -DCMAKE_UNITY_BUILD=ON
}
