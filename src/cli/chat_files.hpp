#pragma once

#include <filesystem>
#include <string_view>

#include "godwit/chat.hpp"

// The files that a chat's commands name.

namespace godwit::cli {

/// A path as it is typed, or as a terminal pastes a dropped file: in quotes, with backslashes
/// before its spaces, or as a file: URL. A leading ~ is expanded, since no shell has done so.
std::filesystem::path typed_path(std::string_view text);

/// A system message with the file's name and text. Throws BadFormat, with the cause, if it is not
/// text. The server's page makes the same message of a dropped file.
Message read_document(const std::filesystem::path& file);

}  // namespace godwit::cli
