#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

// Small things that each operating system does in its own way.

namespace godwit {

/// Makes a symbolic link. On Windows, where most users may not, the answer is not_supported.
std::error_code create_link(const std::filesystem::path& target, const std::filesystem::path& link);

/// The file of the certificates that the system trusts. None on Windows, which has a store.
std::optional<std::filesystem::path> system_certificates();

/// Whether a listening socket needs SO_REUSEADDR to take a port that was closed a moment ago. On
/// Windows it does not, and the option would let it take a port that another server is using.
bool needs_reuse_address();

/// The system's name and version.
std::string operating_system();

/// Words for the installed graphics drivers, which change when one is updated.
std::string graphics_drivers();

}  // namespace godwit
