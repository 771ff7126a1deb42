#include "browser/host.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit::browser {

// Numbers that may pass 32 bits cross as doubles.
extern "C" {
std::size_t GODWIT_IMPORT(text_size)();
void GODWIT_IMPORT(text_copy)(char* to);
void GODWIT_IMPORT(answer_text)(const char* text, std::size_t size);
void GODWIT_IMPORT(answer_bytes)(const std::byte* bytes, std::size_t size);
void GODWIT_IMPORT(answer_progress)(double done, double total);
int GODWIT_IMPORT(blob_read)(int index, double offset, std::byte* to, std::size_t size);
}

namespace {

class BlobSource final : public ByteSource {
 public:
  BlobSource(int index, std::string name, std::uint64_t size)
      : index_(index), name_(std::move(name)), size_(size) {}

  [[nodiscard]] const std::string& name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return size_; }

 private:
  /// Each read is a trip to another process, and a header is read a few bytes at a time.
  static constexpr std::uint64_t kWindowBytes = 256 << 10;
  static constexpr std::uint64_t kMostBytes = 1800 << 20;

  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    if (length > kWindowBytes) return fetch(offset, length);
    if (offset < window_start_ || offset + length > window_start_ + window_.span.size()) {
      window_ = fetch(offset, std::min(kWindowBytes, size_ - offset));
      window_start_ = offset;
    }
    return {window_.span.subspan(static_cast<std::size_t>(offset - window_start_),
                                 static_cast<std::size_t>(length)),
            window_.owner};
  }

  [[nodiscard]] Bytes fetch(std::uint64_t offset, std::uint64_t length) const {
    if (length > kMostBytes) {
      fail(ErrorCode::OutOfMemory,
           "{} has a part of {} bytes, which is too large for WebAssembly's memory. Use a smaller "
           "model, or one in 16 bits.",
           name_, length);
    }
    std::vector<std::byte> bytes(static_cast<std::size_t>(length));
    if (blob_read(index_, static_cast<double>(offset), bytes.data(), bytes.size()) == 0)
      fail(ErrorCode::Io, "cannot read {}: {}", name_, take_text());
    return Bytes::own(std::move(bytes));
  }

  int index_;
  std::string name_;
  std::uint64_t size_;
  mutable Bytes window_;
  mutable std::uint64_t window_start_ = 0;
};

}  // namespace

std::string take_text() {
  std::string text(text_size(), '\0');
  text_copy(text.data());
  return text;
}

int checked(int result, ErrorCode code) {
  if (result == 0) throw Error(code, take_text());
  return result;
}

void give_text(std::string_view text) { answer_text(text.data(), text.size()); }

void give_bytes(std::span<const std::byte> bytes) { answer_bytes(bytes.data(), bytes.size()); }

void report_progress(std::uint64_t done, std::uint64_t total) {
  answer_progress(static_cast<double>(done), static_cast<double>(total));
}

std::shared_ptr<const ByteSource> blob_source(int index, std::string name, std::uint64_t size) {
  return std::make_shared<BlobSource>(index, std::move(name), size);
}

}  // namespace godwit::browser
