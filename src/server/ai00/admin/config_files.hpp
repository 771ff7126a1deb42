#pragma once

#include <filesystem>

#include "server/core/json.hpp"

namespace godwit::server::ai00 {

/// A Config.toml as JSON, with its defaults filled in and kWithheld in place of its secrets.
Json load_config(const std::filesystem::path& file);

/// Replaces an existing file atomically. Secrets that `config` withholds or omits keep the file's
/// values, and so do the keys that ai00's clients do not know.
void save_config(const std::filesystem::path& file, Json config);

}  // namespace godwit::server::ai00
