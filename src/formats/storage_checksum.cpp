#include "formats/storage_checksum.hpp"

#include <algorithm>

#include "base/quote.hpp"
#include "formats/crc32.hpp"
#include "formats/read_buffer.hpp"

namespace godwit {

void StorageChecksum::add(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty() && !verified_) {
    const auto part = bytes.first(std::min<std::size_t>(bytes.size(), ReadBuffer::kPieceBytes));
    const Piece piece{static_cast<std::uint32_t>(part.size()), crc32_of(part)};
    const std::lock_guard lock(mutex_);
    pieces_[offset] = piece;
    offset += part.size();
    bytes = bytes.subspan(part.size());
  }
}

void StorageChecksum::verify(const ByteSource& source) {
  const std::lock_guard lock(mutex_);
  if (verified_) return;
  const std::uint64_t end = storage_.offset + storage_.length;
  std::uint32_t crc = 0;
  for (std::uint64_t offset = storage_.offset; offset < end;) {
    const auto next = pieces_.lower_bound(offset);
    const std::uint64_t gap = (next == pieces_.end() ? end : next->first) - offset;
    const auto length = static_cast<std::uint32_t>(std::min(gap, ReadBuffer::kPieceBytes));
    const Piece piece =
        gap == 0 ? next->second : Piece{length, crc32_of(source.read(offset, length).span)};
    crc = crc32_joined(crc, piece.crc, piece.length);
    offset += piece.length;
  }
  pieces_.clear();
  if (crc != expected_)
    fail_damaged(source, "the storage of the tensor {} does not match its checksum",
                 quote(tensor_));
  verified_ = true;
}

}  // namespace godwit
