#pragma once

#include <filesystem>

#include "server/core/json.hpp"

namespace godwit::server::ai00 {

/// A Config.toml as JSON, with its defaults filled in and kWithheld in place of its secrets.
Json load_config(const std::filesystem::path& file);

/// Rewrites an existing file, whole or not at all. Secrets that `config` withholds or leaves out
/// stay as the file has them, and so do the keys that ai00's clients do not know.
void save_config(const std::filesystem::path& file, Json config);

}  // namespace godwit::server::ai00
