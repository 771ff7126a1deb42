#include "base/descriptor.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace godwit {
namespace {

int fd_of(std::intptr_t handle) { return static_cast<int>(handle); }

int flags_of(Descriptor::Mode mode) {
  switch (mode) {
    case Descriptor::Mode::Read: return O_RDONLY;
    case Descriptor::Mode::Write: return O_WRONLY;
    case Descriptor::Mode::Append: return O_WRONLY | O_CREAT | O_APPEND;
    case Descriptor::Mode::Lock: return O_RDWR | O_CREAT;
  }
  return O_RDONLY;
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.parent_path() / ".";
}

}  // namespace

Descriptor Descriptor::open(const std::filesystem::path& path, Mode mode) {
  return Descriptor(::open(path.c_str(), flags_of(mode) | O_CLOEXEC, 0666));
}

Descriptor Descriptor::standard_input() {
  return Descriptor(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
}

Descriptor Descriptor::create_temporary(const std::filesystem::path& name,
                                        const std::filesystem::path& destination) {
  struct stat old{};
  const mode_t mode = ::stat(destination.c_str(), &old) == 0 ? old.st_mode & 0777 : 0666;
#ifdef O_TMPFILE
  if (::access("/proc/self/fd", X_OK) == 0) {
    const int unnamed = ::open(folder_of(name).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (unnamed >= 0) return Descriptor(unnamed, true);
  }
#endif
  return Descriptor(::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

Descriptor::~Descriptor() {
  if (valid()) ::close(fd_of(handle_));
}

std::optional<Descriptor::Status> Descriptor::status() const {
  struct stat found{};
  if (::fstat(fd_of(handle_), &found) != 0) return std::nullopt;
#ifdef __APPLE__
  const timespec modified = found.st_mtimespec;
#else
  const timespec modified = found.st_mtim;
#endif
  return Status{
      .folder = S_ISDIR(found.st_mode),
      .regular = S_ISREG(found.st_mode),
      .deleted = found.st_nlink == 0,
      .size = static_cast<std::uint64_t>(found.st_size),
      .modified = static_cast<std::uint64_t>(modified.tv_sec) * 1'000'000'000 + modified.tv_nsec};
}

// macOS refuses to read or write 2 GiB at once.
constexpr std::size_t kMostAtOnce = 1 << 30;

std::int64_t Descriptor::read(std::span<std::byte> out, std::optional<std::uint64_t> offset) const {
  const std::size_t size = std::min(out.size(), kMostAtOnce);
  for (;;) {
    const ssize_t count =
        offset ? ::pread(fd_of(handle_), out.data(), size, static_cast<off_t>(*offset))
               : ::read(fd_of(handle_), out.data(), size);
    if (count >= 0 || errno != EINTR) return count;
  }
}

bool Descriptor::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::write(fd_of(handle_), bytes.data(), std::min(bytes.size(), kMostAtOnce));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
  return true;
}

bool Descriptor::append(std::span<const std::byte> bytes) const { return write(bytes); }

bool Descriptor::seek(std::optional<std::uint64_t> offset) const {
  return ::lseek(fd_of(handle_), static_cast<off_t>(offset.value_or(0)),
                 offset ? SEEK_SET : SEEK_END) >= 0;
}

bool Descriptor::clear() const { return ::ftruncate(fd_of(handle_), 0) == 0; }

bool Descriptor::sync() const { return ::fsync(fd_of(handle_)) == 0; }

bool Descriptor::try_lock(const std::filesystem::path&) const {
  return ::flock(fd_of(handle_), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool Descriptor::replace(const std::filesystem::path& name,
                         const std::filesystem::path& destination) {
  if (transient_) {
    const std::string self = fmt::format("/proc/self/fd/{}", handle_);
    if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      return false;
  }
  if (::rename(name.c_str(), destination.c_str()) != 0) return false;
  // This makes the new name survive a loss of power, on the file systems that allow it.
  const Descriptor folder = open(folder_of(destination), Mode::Read);
  if (folder.valid()) static_cast<void>(folder.sync());
  return true;
}

std::string last_error_text() { return std::generic_category().message(errno); }

bool last_error_is_not_found() { return errno == ENOENT; }

}  // namespace godwit
