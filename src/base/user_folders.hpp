#pragma once

#include <filesystem>
#include <optional>

namespace godwit {

/// Where the system keeps programs' data for this user. None if the user has no home.
std::optional<std::filesystem::path> user_data_folder();

/// Creates a folder, and its parents, unless it exists. Only this user can open the new folder.
void create_private_folder(const std::filesystem::path& folder);

}  // namespace godwit
