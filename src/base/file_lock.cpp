#include "base/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace godwit {

FileLock::FileLock(std::filesystem::path path) : path_(std::move(path)) {}

FileLock::~FileLock() = default;

bool FileLock::try_lock() {
  while (!held_) {
    Descriptor file(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file.valid()) fail(ErrorCode::Io, "cannot write {}: {}", path_.string(), errno_text());
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    // Some programs delete the file as they unlock it, and a lock on a deleted file guards nothing.
    struct stat status{};
    if (::fstat(file.get(), &status) == 0 && status.st_nlink == 0) continue;
    held_ = std::make_unique<Descriptor>(std::move(file));
  }
  return true;
}

}  // namespace godwit
