#pragma once

#include <filesystem>
#include <memory>

#include "base/byte_source.hpp"

namespace godwit {

/// Like map_file, but each read makes a copy. So memory holds only what is in use, and a file that
/// shrinks meanwhile gives an error instead of a signal.
std::shared_ptr<const ByteSource> open_unmapped(const std::filesystem::path& path);

}  // namespace godwit
