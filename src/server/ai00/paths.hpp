#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "godwit/error.hpp"

namespace godwit::server::ai00 {

/// A path leads out of the folders that it must stay in.
class PathRefused : public Error {
 public:
  explicit PathRefused(const std::string& message) : Error(ErrorCode::InvalidArgument, message) {}
};

/// Whether `path`, with every link followed, is `root` or lies below it. Neither need exist.
bool is_inside(const std::filesystem::path& root, const std::filesystem::path& path);

/// ai00's rule for model paths: a path that is absolute or begins with the root is used as it is,
/// and any other is relative to the root. Throws PathRefused for "..", or if the result is outside
/// the root.
std::filesystem::path path_in(const std::filesystem::path& root, const std::string& name);

/// Throws PathRefused unless `path` is inside one of the roots.
void require_inside(std::span<const std::filesystem::path> roots,
                    const std::filesystem::path& path);

}  // namespace godwit::server::ai00
