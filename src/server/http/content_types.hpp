#pragma once

#include <filesystem>

namespace godwit::http {

/// The media type of a web page's file, by its extension.
const char* content_type_of(const std::filesystem::path& file);

}  // namespace godwit::http
