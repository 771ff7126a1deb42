#pragma once

#include <filesystem>
#include <optional>

#include "godwit/model_info.hpp"

// What a file is, told from its index alone. None of these throws for one that is missing or bad.

namespace godwit::server {

/// Whether it is a model in Godwit's own format.
bool is_saved_model(const std::filesystem::path& file);

/// Unset for what is no model.
std::optional<ModelInfo> peek_at_model(const std::filesystem::path& file);

}  // namespace godwit::server
