#include "backend/webgpu/memory.hpp"

#include <algorithm>

#include "base/integer.hpp"

namespace godwit::webgpu {

std::uint64_t stride_of(int width) { return sizeof(float) * round_up<std::uint64_t>(width, 32); }

Rows Arena::allocate(std::uint64_t rows, std::uint64_t stride) {
  constexpr std::uint64_t kCacheLine = 128;
  const std::uint64_t bytes = round_up(rows * stride, kCacheLine);
  if (bytes > first_block_ / 2) return {gpu_.allocate(rows * stride), 0, stride};

  const std::lock_guard lock(mutex_);
  std::shared_ptr<Buffer> block = block_.lock();
  if (!block || used_ + bytes > block_bytes_) {
    const std::uint64_t size = block ? std::min(2 * block_bytes_, largest_block_) : first_block_;
    block_ = block = gpu_.allocate(size).buffer;
    block_bytes_ = size;
    used_ = 0;
  }
  used_ += bytes;
  return {{block, 0, block_bytes_}, used_ - bytes, stride};
}

Download::Download(Gpu& gpu, std::vector<Range> ranges) : gpu_(&gpu) {
  gpu.read(std::move(ranges),
           [arrival = arrival_](std::span<const std::byte> bytes, std::exception_ptr error) {
             arrival->bytes.assign(bytes.begin(), bytes.end());
             arrival->error = std::move(error);
             arrival->done = true;
           });
}

std::span<const std::byte> Download::bytes() const {
  gpu_->wait([this] { return arrival_->done.load(); });
  if (arrival_->error) std::rethrow_exception(arrival_->error);
  return arrival_->bytes;
}

void write_across(Gpu& gpu, std::span<const Range> ranges, std::span<const std::byte> bytes) {
  for (const Range& range : ranges) {
    const std::span<const std::byte> own = bytes.first(range.bytes);
    if (!own.empty()) gpu.write(range, {own.begin(), own.end()});
    bytes = bytes.subspan(own.size());
  }
}

}  // namespace godwit::webgpu
