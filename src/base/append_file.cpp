#include "base/append_file.hpp"

#include "base/descriptor.hpp"

namespace godwit {

AppendFile::AppendFile(std::filesystem::path path) : path_(std::move(path)) {
  Descriptor file = Descriptor::open(path_, Descriptor::Mode::Append);
  check(file.valid());
  file_ = std::make_unique<Descriptor>(std::move(file));
}

AppendFile::~AppendFile() = default;

void AppendFile::append(std::string_view bytes) {
  check(file_->append(std::as_bytes(std::span(bytes))));
}

void AppendFile::clear() { check(file_->clear()); }

void AppendFile::sync() { check(file_->sync()); }

void AppendFile::check(bool succeeded) const {
  if (!succeeded) fail_to_write(path_);
}

}  // namespace godwit
