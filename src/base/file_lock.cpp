#include "base/file_lock.hpp"

#include "base/descriptor.hpp"

namespace godwit {

FileLock::FileLock(std::filesystem::path path) : path_(std::move(path)) {}

FileLock::~FileLock() = default;

bool FileLock::try_lock() {
  while (!held_) {
    Descriptor file = Descriptor::open(path_, Descriptor::Mode::Lock);
    if (!file.valid()) fail_to_write(path_);
    if (!file.try_lock(path_)) return false;
    // Some programs delete the file as they unlock it, and a lock on a deleted file guards nothing.
    if (const auto status = file.status(); status && status->deleted) continue;
    held_ = std::make_unique<Descriptor>(std::move(file));
  }
  return true;
}

}  // namespace godwit
