#include "server/ai00/admin/unzip.hpp"

#include <algorithm>
#include <fstream>
#include <memory>
#include <vector>

#include <zip.h>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "server/core/uuid.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

constexpr zip_int64_t kMostEntries = 65536;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::BadFormat, format, std::forward<Args>(args)...);
}

/// A new folder beside another, removed with its content on destruction.
class Scratch {
 public:
  explicit Scratch(const fs::path& beside) : path_(beside.parent_path() / ("." + random_uuid())) {
    fs::create_directories(path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const char* name) const { return path_ / name; }

 private:
  fs::path path_;
};

Archive open_archive(const fs::path& path) {
  int code = 0;
  Archive archive(zip_open(path.string().c_str(), ZIP_RDONLY, &code), &zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  refuse("{}", cause);
}

bool is_link(zip_t* archive, zip_uint64_t index) {
  constexpr zip_uint32_t kTypeBits = 0170000;
  constexpr zip_uint32_t kLink = 0120000;
  zip_uint8_t system = 0;
  zip_uint32_t attributes = 0;
  zip_file_get_external_attributes(archive, index, 0, &system, &attributes);
  return system == ZIP_OPSYS_UNIX && ((attributes >> 16) & kTypeBits) == kLink;
}

fs::path name_of(zip_t* archive, zip_uint64_t index) {
  const char* stored = zip_get_name(archive, index, 0);
  std::string name = stored ? stored : "";
  std::ranges::replace(name, '\\', '/');  // As some Windows programs write them.
  fs::path path(name);
  if (name.empty() || path.has_root_path() || std::ranges::any_of(name, is_control) ||
      std::find(path.begin(), path.end(), "..") != path.end()) {
    refuse("its entry {} has no place inside the folder", quote(name));
  }
  if (is_link(archive, index)) refuse("its entry {} is a link", quote(name));
  return path;
}

void unpack(zip_t* archive, const fs::path& folder, std::uint64_t most_bytes) {
  const zip_int64_t entries = zip_get_num_entries(archive, 0);
  if (entries > kMostEntries) refuse("it has more than {} entries", kMostEntries);
  fs::create_directory(folder);
  std::vector<char> buffer(1 << 16);
  std::uint64_t total = 0;  // Counted, since the sizes that an archive states may be false.
  for (zip_int64_t i = 0; i < entries; ++i) {
    const fs::path name = name_of(archive, i);
    fs::create_directories((folder / name).parent_path());
    if (!name.has_filename()) continue;
    const Entry entry(zip_fopen_index(archive, i, 0), &zip_fclose);
    if (!entry) refuse("{}: {}", quote(name.string()), zip_strerror(archive));
    std::ofstream file(folder / name, std::ios::binary);
    while (const zip_int64_t count = zip_fread(entry.get(), buffer.data(), buffer.size())) {
      if (count < 0) refuse("{}: {}", quote(name.string()), zip_file_strerror(entry.get()));
      total += count;
      if (total > most_bytes)
        refuse("it holds more than {} bytes (limits.unzip_bytes)", most_bytes);
      file.write(buffer.data(), count);
    }
    file.close();
    if (!file) fail(ErrorCode::Io, "{} cannot be written", quote(name.string()));
  }
}

void replace_folder(const fs::path& archive, const fs::path& folder, std::uint64_t most_bytes) {
  const Archive opened = open_archive(archive);
  const Scratch scratch(folder);
  unpack(opened.get(), scratch / "new", most_bytes);
  const bool replaces = fs::exists(folder);
  if (replaces) fs::rename(folder, scratch / "old");
  try {
    fs::rename(scratch / "new", folder);
  } catch (const fs::filesystem_error&) {
    if (replaces) fs::rename(scratch / "old", folder);
    throw;
  }
}

}  // namespace

void unzip(const fs::path& archive, const fs::path& folder, std::uint64_t most_bytes) {
  try {
    const fs::path real = fs::weakly_canonical(fs::absolute(folder));
    replace_folder(archive, real.has_filename() ? real : real.parent_path(), most_bytes);
  } catch (const Error& error) {
    fail(error.code(), "cannot unpack {}: {}.", archive.string(), error.what());
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::Io, "cannot unpack {} into {}: {}.", archive.string(), folder.string(),
         error.code().message());
  }
}

}  // namespace godwit::server::ai00
