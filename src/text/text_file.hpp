#pragma once

#include <memory>
#include <string>

#include "base/byte_source.hpp"

// Every text file that users give is decoded here, so that all accept the same encodings: UTF-8,
// or whatever a byte order mark announces.

namespace godwit {

/// The same text in UTF-8, without a byte order mark. UTF-8 is read from `source` on demand, and
/// any other encoding is converted into memory. Throws BadFormat if that conversion fails.
std::shared_ptr<const ByteSource> as_utf8(std::shared_ptr<const ByteSource> source);

/// The whole of as_utf8(source).
std::string read_text(const ByteSource& source);

}  // namespace godwit
