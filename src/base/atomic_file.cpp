#include "base/atomic_file.hpp"

#include <random>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace godwit {
namespace fs = std::filesystem;

struct AtomicFile::Open {
  fs::path temporary;  ///< Empty when writing in place.
  Descriptor file;
};

AtomicFile::AtomicFile(const fs::path& destination) : destination_(destination) {
  std::error_code ignored;
  const fs::file_status status = fs::status(destination, ignored);
  // Renaming over a device, a pipe or a link would replace it instead of writing to it.
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  if (fs::is_regular_file(status) && fs::is_symlink(destination, ignored)) {
    destination_ = fs::canonical(destination);
  }
  fs::path temporary;
  if (!in_place)
    temporary = fmt::format("{}.{:08x}.tmp", destination_.string(), std::random_device{}());
  Descriptor file = in_place ? Descriptor::open(destination_, Descriptor::Mode::Write)
                             : Descriptor::create_temporary(temporary, destination_);
  if (!file.valid()) fail_to_write(destination_);
  open_ = std::make_unique<Open>(Open{std::move(temporary), std::move(file)});
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (open_ && !open_->temporary.empty()) fs::remove(open_->temporary, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (!open_->file.write(bytes)) fail_to_write(destination_);
}

void AtomicFile::rewrite(std::uint64_t offset, std::span<const std::byte> bytes) {
  if (!open_->file.seek(offset)) {
    fail(ErrorCode::Io, "cannot write this format to {}, a pipe or a terminal. Name a file.",
         destination_.string());
  }
  write(bytes);
  if (!open_->file.seek(std::nullopt)) fail_to_write(destination_);
}

void AtomicFile::commit() {
  if (!open_->temporary.empty() &&
      !(open_->file.sync() && open_->file.replace(open_->temporary, destination_))) {
    fail_to_write(destination_);
  }
  open_.reset();
}

}  // namespace godwit
