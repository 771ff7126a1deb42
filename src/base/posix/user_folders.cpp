#include "base/user_folders.hpp"

#include <cerrno>

#include <sys/stat.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/system.hpp"

namespace godwit {

std::optional<std::filesystem::path> user_data_folder() {
  if (const auto folder = environment("XDG_DATA_HOME")) return *folder;
#ifdef __APPLE__
  constexpr const char* kWithinHome = "Library/Application Support";
#else
  constexpr const char* kWithinHome = ".local/share";
#endif
  if (const auto home = environment("HOME")) return std::filesystem::path(*home) / kWithinHome;
  return std::nullopt;
}

void create_private_folder(const std::filesystem::path& folder) {
  std::error_code ignored;  // mkdir then fails, with the cause.
  std::filesystem::create_directories((folder / "").parent_path().parent_path(), ignored);
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    fail(ErrorCode::Io, "cannot create {}: {}", folder.string(), last_error_text());
  }
}

}  // namespace godwit
