#include "base/file_source.hpp"

#include <array>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace godwit {
namespace {

Bytes read_to_end(const Descriptor& file, const std::string& name) {
  // A device such as /dev/zero never ends.
  constexpr std::size_t kLimit = std::size_t{1} << 30;
  std::vector<std::byte> content;
  std::array<std::byte, 1 << 16> block{};
  for (;;) {
    const std::int64_t count = file.read(block);
    if (count == 0) return Bytes::own(std::move(content));
    if (count < 0) fail(ErrorCode::Io, "cannot read {}: {}", name, last_error_text());
    if (content.size() >= kLimit) {
      fail(ErrorCode::Io, "{} is a stream of more than 1 GiB. Save it to a file first.", name);
    }
    content.insert(content.end(), block.begin(), block.begin() + count);
  }
}

class FileSource final : public ByteSource {
 public:
  FileSource(std::string name, Descriptor file, const Descriptor::Status& status,
             OnChange on_change)
      : name_(std::move(name)), file_(std::move(file)), opened_(status), on_change_(on_change) {}

  [[nodiscard]] const std::string& name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return opened_.size; }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    const auto copy = std::make_shared_for_overwrite<std::byte[]>(length);
    copy_within(offset, {copy.get(), length});
    return {{copy.get(), length}, copy};
  }

  void copy_within(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const std::int64_t count = file_.read(out, offset);
      if (count < 0) fail(ErrorCode::Io, "cannot read {}: {}", name_, last_error_text());
      if (count == 0) break;
      offset += count;
      out = out.subspan(count);
    }
    if (!out.empty() || (on_change_ == OnChange::Fail && has_changed()))
      fail(ErrorCode::Io, "{} was changed while in use. Run this again.", name_);
  }

  [[nodiscard]] bool has_changed() const {
    const auto now = file_.status();
    return !now || now->size != opened_.size || now->modified != opened_.modified;
  }

  std::string name_;
  Descriptor file_;
  Descriptor::Status opened_;
  OnChange on_change_;
};

}  // namespace

std::shared_ptr<const ByteSource> file_source(const std::filesystem::path& path,
                                              OnChange on_change) {
  const std::string name = path.string();
  Descriptor file = Descriptor::open(path, Descriptor::Mode::Read);
  if (!file.valid() && last_error_is_not_found()) {
    fail(ErrorCode::NotFound, "{} does not exist. Check the path.", name);
  }
  const auto status = file.valid() ? file.status() : std::nullopt;
  if (!status) {
    fail(ErrorCode::Io, "cannot open {}: {}", name, last_error_text());
  }
  if (status->folder) {
    fail(ErrorCode::InvalidArgument, "{} is a folder. Name a file.", name);
  }
  if (!status->regular || status->size == 0) {
    return memory_source(name, read_to_end(file, name));
  }
  return std::make_shared<FileSource>(name, std::move(file), *status, on_change);
}

Bytes read_standard_input() { return read_to_end(Descriptor::standard_input(), "standard input"); }

}  // namespace godwit
