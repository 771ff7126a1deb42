#include "formats/read_buffer.hpp"

#include <algorithm>

#include "base/host_memory.hpp"
#include "base/integer.hpp"

namespace godwit {

Bytes ReadBuffer::read(const ByteSource& source, std::uint64_t offset, std::uint64_t length,
                       const Observer& observe) {
  if (length > capacity_) {
    capacity_ = 0;
    memory_.reset();
    memory_ = allocate_zeroed(length);
    capacity_ = length;
  }
  const std::span all(memory_.get(), length);
  pool_.run(static_cast<std::int64_t>(ceil_div(length, kPieceBytes)), [&](std::int64_t task, int) {
    const std::uint64_t start = task * kPieceBytes;
    const std::span piece = all.subspan(start, std::min(kPieceBytes, length - start));
    source.read_into(offset + start, piece);
    observe(offset + start, piece);
  });
  return {all, memory_};
}

}  // namespace godwit
