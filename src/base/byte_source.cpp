#include "base/byte_source.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit {
namespace {

class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string name, Bytes bytes) : name_(std::move(name)), bytes_(std::move(bytes)) {}

  [[nodiscard]] const std::string& name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return bytes_.span.size(); }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    return {bytes_.span.subspan(offset, length), bytes_.owner};
  }

  std::string name_;
  Bytes bytes_;
};

class SuffixSource final : public ByteSource {
 public:
  SuffixSource(std::shared_ptr<const ByteSource> whole, std::uint64_t start)
      : whole_(std::move(whole)), start_(std::min(start, whole_->size())) {}

  [[nodiscard]] const std::string& name() const override { return whole_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return whole_->size() - start_; }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    return whole_->read(start_ + offset, length);
  }

  std::shared_ptr<const ByteSource> whole_;
  std::uint64_t start_;
};

}  // namespace

void ByteSource::check_range(std::uint64_t offset, std::uint64_t length) const {
  if (offset > size() || length > size() - offset) {
    fail(ErrorCode::BadFormat,
         "{} is truncated: it has {} bytes, but describes {} bytes at offset {}. "
         "Download or copy it again.",
         name(), size(), length, offset);
  }
}

Bytes ByteSource::read(std::uint64_t offset, std::uint64_t length) const {
  check_range(offset, length);
  return read_within(offset, length);
}

void ByteSource::read_into(std::uint64_t offset, std::span<std::byte> out) const {
  check_range(offset, out.size());
  copy_within(offset, out);
}

void ByteSource::copy_within(std::uint64_t offset, std::span<std::byte> out) const {
  std::ranges::copy(read_within(offset, out.size()).span, out.begin());
}

std::shared_ptr<const ByteSource> memory_source(std::string name, Bytes bytes) {
  return std::make_shared<MemorySource>(std::move(name), std::move(bytes));
}

std::shared_ptr<const ByteSource> suffix_source(std::shared_ptr<const ByteSource> source,
                                                std::uint64_t offset) {
  return std::make_shared<SuffixSource>(std::move(source), offset);
}

}  // namespace godwit
