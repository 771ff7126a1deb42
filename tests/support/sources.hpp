#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"

namespace godwit::test {

/// A source named "sample" over a copy of exactly this size, so that a sanitizer sees any overrun.
inline std::shared_ptr<const ByteSource> source_of(std::string_view content) {
  return memory_source("sample", Bytes::own(std::vector<char>(content.begin(), content.end())));
}

}  // namespace godwit::test
