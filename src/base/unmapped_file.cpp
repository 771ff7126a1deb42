#include "base/unmapped_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/mapped_file.hpp"

namespace godwit {
namespace {

class UnmappedFile final : public ByteSource {
 public:
  explicit UnmappedFile(const std::filesystem::path& path)
      : name_(path.string()), file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    struct stat status{};
    if (!file_.valid() || ::fstat(file_.get(), &status) != 0)
      fail(ErrorCode::Io, "cannot open {}: {}", name_, errno_text());
    size_ = status.st_size;
  }

  [[nodiscard]] const std::string& name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return size_; }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    std::vector<char> copy(length);
    for (std::size_t done = 0; done < length;) {
      const ssize_t count =
          ::pread(file_.get(), &copy[done], length - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail(ErrorCode::Io, "cannot read {}: {}", name_, errno_text());
      if (count == 0) fail(ErrorCode::Io, "{} was changed while in use. Run this again.", name_);
      done += count;
    }
    return Bytes::own(std::move(copy));
  }

  std::string name_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace

std::shared_ptr<const ByteSource> open_unmapped(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return map_file(path);
  return std::make_shared<UnmappedFile>(path);
}

}  // namespace godwit
