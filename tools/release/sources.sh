# shellcheck shell=bash disable=SC2034,SC2154
# Fetches the source code of the libraries that a release links. It comes from Debian, with its
# security patches. Source this after setup.sh.

# An apt with lists of its own, which needs no root and leaves the system's as they are.
source_apt() {
  "$1" -o "Dir::Etc::SourceList=$cache/apt/sources.list" -o Dir::Etc::SourceParts=- \
    -o "Dir::State::Lists=$cache/apt/lists" -o "Dir::Cache=$cache/apt" \
    -o "APT::Sandbox::User=$(id -un)" "${@:2}"
}

# Lists the source packages of Debian 12 and 13, from the mirrors that this machine uses.
update_sources() {
  mkdir -p "$cache/apt/lists/partial"
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(CODENAME)' | sort -u | awk '
    $1 == "Debian" && $3 ~ /^bookworm(-security)?$/ {
      print "deb-src", $2, $3, "main"
      sub(/bookworm/, "trixie", $3)
      print "deb-src", $2, $3, "main"
    }' >"$cache/apt/sources.list"
  if [[ ! -s $cache/apt/sources.list ]]; then
    say "a release is built on Debian 12, after apt-get update"
    return 1
  fi
  source_apt apt-get -qq update
}

# fetch_source PACKAGE SUITE: sets `source` to the folder of the newest version of that suite that
# the mirror has.
fetch_source() {
  local version
  for version in $(source_apt apt-cache madison "$1" |
    awk -v suite=" $2(-security)?/main Sources" '$0 ~ suite {print $3}' | sort -urV); do
    source=$cache/sources/$1-${version//[:~+]/_}
    [[ ! -d $source ]] || return 0
    rm -rf "$cache/sources/partial"
    mkdir -p "$cache/sources/partial"
    if (cd "$cache/sources/partial" &&
      source_apt apt-get -qq source --only-source "$1=$version" >/dev/null); then
      mv "$cache/sources/partial"/*/ "$source"
      return
    fi
    say "the mirror lists $1 $version, but does not have it"
  done
  say "there is no source package $1"
  return 1
}
