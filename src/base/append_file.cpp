#include "base/append_file.hpp"

#include <fcntl.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace godwit {

AppendFile::AppendFile(std::filesystem::path path)
    : path_(std::move(path)),
      file_(std::make_unique<Descriptor>(
          ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666))) {
  check(file_->valid());
}

AppendFile::~AppendFile() = default;

void AppendFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_->get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    check(count >= 0);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

void AppendFile::clear() { check(::ftruncate(file_->get(), 0) == 0); }

void AppendFile::sync() { check(::fsync(file_->get()) == 0); }

void AppendFile::check(bool succeeded) const {
  if (!succeeded) fail(ErrorCode::Io, "cannot write {}: {}", path_.string(), errno_text());
}

}  // namespace godwit
