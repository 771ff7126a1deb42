#pragma once

#include "base/byte_source.hpp"

namespace godwit::fuzz {

/// Reads every member of an archive with the browser's reader.
void read_as_browser(const ByteSource& source);

}  // namespace godwit::fuzz
