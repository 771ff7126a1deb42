#pragma once

#include <filesystem>
#include <memory>

#include "base/byte_source.hpp"

namespace godwit {

/// Maps a file read-only. What cannot be mapped, such as a pipe, is read to its end instead.
std::shared_ptr<const ByteSource> map_file(const std::filesystem::path& path);

/// Everything left on standard input.
Bytes read_standard_input();

}  // namespace godwit
