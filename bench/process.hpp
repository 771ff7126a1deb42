#pragma once

#include <cstdint>
#include <fstream>
#include <string>

namespace godwit {

/// This process's resident memory that no file backs. For Linux.
inline std::uint64_t anonymous_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") continue;
  std::uint64_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

}  // namespace godwit
