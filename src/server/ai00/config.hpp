#pragma once

#include <filesystem>

#include "server/core/settings.hpp"

namespace godwit::server::ai00 {

/// Receives each warning about a configuration, so that the caller can say where that came from.
using Warn = std::function<void(const std::string&)>;

inline constexpr const char* kDefaultConfigFile = "assets/configs/Config.toml";

/// Reads Config.toml. A missing key takes ai00's default, unless that is unsafe or slow. `warn` is
/// called for each key that has no effect. Throws Error, naming the file and the key, also for a
/// key that is unknown.
Settings read_config(const std::filesystem::path& file, const Warn& warn);

}  // namespace godwit::server::ai00
