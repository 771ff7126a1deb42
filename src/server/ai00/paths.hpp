#pragma once

#include <filesystem>
#include <functional>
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

/// A path as it is shown to a caller who is no administrator. One that would tell where the
/// server's files are becomes relative to `root`, or if it is not in there, just its file's name.
std::filesystem::path public_path(const std::filesystem::path& root,
                                  const std::filesystem::path& path);

/// Spells a path for a response.
using ShowPath = std::function<std::string(const std::filesystem::path&)>;

/// Throws PathRefused unless `path` is inside one of the roots.
void require_inside(std::span<const std::filesystem::path> roots,
                    const std::filesystem::path& path);

}  // namespace godwit::server::ai00
