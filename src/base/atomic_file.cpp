#include "base/atomic_file.hpp"

#include <random>

#include <fcntl.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace godwit {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void fail_to_write(const fs::path& path) {
  fail(ErrorCode::Io, "cannot write {}: {}", path.string(), errno_text());
}

/// An anonymous file (O_TMPFILE), which link_unnamed() can name. Invalid if the system has no such
/// files.
Descriptor open_unnamed([[maybe_unused]] const fs::path& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (::access("/proc/self/fd", X_OK) == 0) {
    return Descriptor(::open((folder / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  }
#endif
  return Descriptor(-1);
}

bool link_unnamed(const Descriptor& file, const fs::path& name) {
  const std::string self = fmt::format("/proc/self/fd/{}", file.get());
  return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// Makes the names in a folder survive a loss of power, on the file systems that allow it.
void sync_folder(const fs::path& folder) {
  const Descriptor opened(::open((folder / ".").c_str(), O_RDONLY | O_CLOEXEC));
  if (opened.valid()) ::fsync(opened.get());
}

}  // namespace

struct AtomicFile::Open {
  fs::path temporary;  ///< Empty when writing in place.
  Descriptor file;
  bool unnamed = false;
};

AtomicFile::AtomicFile(const fs::path& destination) : destination_(destination) {
  std::error_code ignored;
  const fs::file_status status = fs::status(destination, ignored);
  // Renaming over a device, a pipe or a link would replace it instead of writing to it.
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  if (fs::is_regular_file(status) && fs::is_symlink(destination, ignored)) {
    destination_ = fs::canonical(destination);
  }
  // Keep the permissions of the file that is replaced.
  const auto mode = static_cast<mode_t>(
      fs::is_regular_file(status) ? status.permissions() & fs::perms::all : fs::perms(0666));
  fs::path temporary;
  if (!in_place) {
    temporary = fmt::format("{}.{:08x}.tmp", destination_.string(), std::random_device{}());
    if (Descriptor file = open_unnamed(destination_.parent_path(), mode); file.valid()) {
      open_ = std::make_unique<Open>(Open{std::move(temporary), std::move(file), true});
      return;
    }
  }
  Descriptor file(in_place
                      ? ::open(destination_.c_str(), O_WRONLY | O_CLOEXEC)
                      : ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file.valid()) fail_to_write(destination_);
  open_ = std::make_unique<Open>(Open{std::move(temporary), std::move(file)});
}

AtomicFile::~AtomicFile() {
  if (open_ && !open_->temporary.empty()) ::unlink(open_->temporary.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(open_->file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write(destination_);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void AtomicFile::rewrite(std::uint64_t offset, std::span<const std::byte> bytes) {
  const int file = open_->file.get();
  if (::lseek(file, static_cast<off_t>(offset), SEEK_SET) < 0) {
    fail(ErrorCode::Io, "cannot write this format to {}, a pipe or a terminal. Name a file.",
         destination_.string());
  }
  write(bytes);
  if (::lseek(file, 0, SEEK_END) < 0) fail_to_write(destination_);
}

void AtomicFile::commit() {
  if (!open_->temporary.empty() &&
      (::fsync(open_->file.get()) != 0 ||
       (open_->unnamed && !link_unnamed(open_->file, open_->temporary)) ||
       ::rename(open_->temporary.c_str(), destination_.c_str()) != 0)) {
    fail_to_write(destination_);
  }
  if (!open_->temporary.empty()) sync_folder(destination_.parent_path());
  open_.reset();
}

}  // namespace godwit
