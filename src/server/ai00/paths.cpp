#include "server/ai00/paths.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "base/quote.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

/// The components, without empty ones and ".".
std::vector<fs::path> parts_of(const fs::path& path) {
  std::vector<fs::path> parts(path.begin(), path.end());
  std::erase_if(parts, [](const fs::path& part) { return part.empty() || part == "."; });
  return parts;
}

bool begins_with(const std::vector<fs::path>& path, const std::vector<fs::path>& start) {
  return std::ranges::mismatch(start, path).in1 == start.end();
}

/// Resolves every link. Empty on failure.
fs::path real_path(const fs::path& path) {
  // The system would read such a name only up to the zero byte.
  if (path.native().find('\0') != fs::path::string_type::npos) return {};
  std::error_code error;
  const fs::path whole = fs::absolute(path, error);
  // weakly_canonical() follows no link after a missing folder, so "missing/../link" needs two
  // passes.
  const fs::path tidy = error ? fs::path() : fs::weakly_canonical(whole, error);
  const fs::path real = error ? fs::path() : fs::weakly_canonical(tidy, error);
  return error ? fs::path() : real;
}

}  // namespace

bool is_inside(const fs::path& root, const fs::path& path) {
  const fs::path real_root = real_path(root);
  return !real_root.empty() && begins_with(parts_of(real_path(path)), parts_of(real_root));
}

fs::path path_in(const fs::path& root, const std::string& name) {
  const std::vector<fs::path> root_parts = parts_of(root);
  const std::vector<fs::path> parts = parts_of(name);
  const bool rooted = !root_parts.empty() && begins_with(parts, root_parts);
  if (std::find(parts.begin() + (rooted ? std::ssize(root_parts) : 0), parts.end(), "..") !=
      parts.end()) {
    throw PathRefused(fmt::format("the path {} may not contain \"..\". Name a file in {}.",
                                  quote(name), root.string()));
  }
  const fs::path folder = root.empty() ? "." : root;
  fs::path path = rooted ? fs::path(name) : folder / name;
  require_inside({&folder, 1}, path);
  return path;
}

fs::path public_path(const fs::path& root, const fs::path& path) {
  const std::vector<fs::path> parts = parts_of(path);
  if (path.is_relative() && std::ranges::find(parts, "..") == parts.end()) return path;
  std::error_code ignored;
  const auto whole = [&](const fs::path& one) {
    return fs::absolute(one, ignored).lexically_normal();
  };
  fs::path below = whole(path).lexically_relative(whole(root));
  if (!below.empty() && *below.begin() != "..") return below;
  return parts.back();
}

void require_inside(std::span<const fs::path> roots, const fs::path& path) {
  std::vector<std::string> names;
  for (const fs::path& root : roots) {
    if (is_inside(root, path)) return;
    names.push_back(root.string());
  }
  throw PathRefused(fmt::format("the path {}, with any links followed, is not inside {}.",
                                quote(path.string()), fmt::join(names, " or ")));
}

}  // namespace godwit::server::ai00
