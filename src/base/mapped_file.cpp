#include "base/mapped_file.hpp"

#include <array>

#include <fcntl.h>
#include <sys/mman.h>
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

}  // namespace

std::shared_ptr<const ByteSource> map_file(const std::filesystem::path& path) {
  const std::string name = path.string();
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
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

  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) {
    fail(errno == ENOMEM ? ErrorCode::OutOfMemory : ErrorCode::Io, "cannot map {} into memory: {}",
         name, errno_text());
  }
  std::shared_ptr<void> mapping(address, [size](void* start) { ::munmap(start, size); });
  return memory_source(name, {{static_cast<const std::byte*>(address), size}, std::move(mapping)});
}

Bytes read_standard_input() { return read_to_end(STDIN_FILENO, "standard input"); }

}  // namespace godwit
