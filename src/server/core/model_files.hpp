#pragma once

#include <filesystem>
#include <optional>

#include "godwit/model_info.hpp"

// These read only the index of a file, and do not throw if it is missing or damaged.

namespace godwit::server {

/// Whether it is a model in Godwit's own format.
bool is_saved_model(const std::filesystem::path& file);

/// Unset if the file is not a model.
std::optional<ModelInfo> peek_at_model(const std::filesystem::path& file);

}  // namespace godwit::server
