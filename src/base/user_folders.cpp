#include "base/user_folders.hpp"

#include <sys/stat.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/system.hpp"

namespace godwit {

std::optional<std::filesystem::path> user_data_folder() {
  if (const auto folder = environment("XDG_DATA_HOME")) return *folder;
  if (const auto home = environment("HOME")) return std::filesystem::path(*home) / ".local/share";
  return std::nullopt;
}

void create_private_folder(const std::filesystem::path& folder) {
  std::error_code ignored;  // mkdir then fails, with the cause.
  std::filesystem::create_directories((folder / "").parent_path().parent_path(), ignored);
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    fail(ErrorCode::Io, "cannot create {}: {}", folder.string(), errno_text());
  }
}

}  // namespace godwit
