#pragma once

#include <filesystem>
#include <memory>

#include "base/byte_source.hpp"

namespace godwit {

/// What a source does once its file has been written to in place. Renaming or deleting the file
/// does not count, since the source keeps it open.
enum class OnChange { Fail, Continue };

/// Opens a file for reading. Each read makes a copy, because a mapping would raise SIGBUS if the
/// file shrank. A file that cannot seek, such as a pipe, is read to its end at once.
std::shared_ptr<const ByteSource> file_source(const std::filesystem::path& path,
                                              OnChange on_change = OnChange::Fail);

/// Everything left on standard input.
Bytes read_standard_input();

}  // namespace godwit
