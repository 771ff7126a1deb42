#include "base/file_source.hpp"

#include <array>

#include <fcntl.h>
#include <sys/stat.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace godwit {
namespace {

Bytes read_to_end(int fd, const std::string& name) {
  // A device such as /dev/zero never ends.
  constexpr std::size_t kLimit = std::size_t{1} << 30;
  std::vector<std::byte> content;
  std::array<std::byte, 1 << 16> block{};
  for (;;) {
    const ssize_t count = ::read(fd, block.data(), block.size());
    if (count == 0) return Bytes::own(std::move(content));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(ErrorCode::Io, "cannot read {}: {}", name, errno_text());
    if (content.size() >= kLimit) {
      fail(ErrorCode::Io, "{} is a stream of more than 1 GiB. Save it to a file first.", name);
    }
    content.insert(content.end(), block.begin(), block.begin() + count);
  }
}

class FileSource final : public ByteSource {
 public:
  FileSource(std::string name, Descriptor file, const struct stat& status, OnChange on_change)
      : name_(std::move(name)), file_(std::move(file)), opened_(status), on_change_(on_change) {}

  [[nodiscard]] const std::string& name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return opened_.st_size; }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    const auto copy = std::make_shared_for_overwrite<std::byte[]>(length);
    copy_within(offset, {copy.get(), length});
    return {{copy.get(), length}, copy};
  }

  void copy_within(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t count =
          ::pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail(ErrorCode::Io, "cannot read {}: {}", name_, errno_text());
      if (count == 0) break;
      offset += count;
      out = out.subspan(count);
    }
    if (!out.empty() || (on_change_ == OnChange::Fail && has_changed()))
      fail(ErrorCode::Io, "{} was changed while in use. Run this again.", name_);
  }

  [[nodiscard]] bool has_changed() const {
    struct stat now{};
    return ::fstat(file_.get(), &now) != 0 || now.st_size != opened_.st_size ||
           now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec;
  }

  std::string name_;
  Descriptor file_;
  struct stat opened_;
  OnChange on_change_;
};

}  // namespace

std::shared_ptr<const ByteSource> file_source(const std::filesystem::path& path,
                                              OnChange on_change) {
  const std::string name = path.string();
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid() && errno == ENOENT) {
    fail(ErrorCode::NotFound, "{} does not exist. Check the path.", name);
  }
  struct stat status{};
  if (!file.valid() || ::fstat(file.get(), &status) != 0) {
    fail(ErrorCode::Io, "cannot open {}: {}", name, errno_text());
  }
  if (S_ISDIR(status.st_mode)) {
    fail(ErrorCode::InvalidArgument, "{} is a folder. Name a file.", name);
  }
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    return memory_source(name, read_to_end(file.get(), name));
  }
  return std::make_shared<FileSource>(name, std::move(file), status, on_change);
}

Bytes read_standard_input() { return read_to_end(STDIN_FILENO, "standard input"); }

}  // namespace godwit
