#include "backend/webgpu/context.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.hpp"
#include "base/progress.hpp"

namespace godwit::webgpu {
namespace {

constexpr std::uint64_t kMebibyte = 1 << 20;

}  // namespace

Context::Context(std::shared_ptr<Gpu> gpu, Adapter adapter)
    : gpu_(std::move(gpu)),
      adapter_(std::move(adapter)),
      vectors_(*gpu_, 2 * kMebibyte, std::min(16 * kMebibyte, limits().binding_bytes)),
      matrices_(*gpu_, 8 * kMebibyte, std::min(64 * kMebibyte, limits().binding_bytes)) {}

void Context::check_binding(std::uint64_t bytes, std::string_view what) const {
  if (bytes <= limits().binding_bytes) return;
  fail(ErrorCode::OutOfMemory,
       "{} take {}, but a kernel on {} can reach only {} at a time. Use a smaller batch or "
       "--token-chunk-size.",
       what, format_bytes(bytes), adapter_.name, format_bytes(limits().binding_bytes));
}

bool Context::grow(Range& buffer, std::uint64_t bytes, std::string_view what) const {
  if (buffer.buffer && bytes <= buffer.bytes) return false;
  check_binding(bytes, what);
  const std::uint64_t roomy = std::bit_ceil(std::max<std::uint64_t>(bytes, 1024));
  buffer = gpu_->allocate(std::min(roomy, limits().binding_bytes));
  return true;
}

void Context::upload(const Range& to, std::vector<std::byte> bytes) {
  const std::lock_guard lock(uploading_);
  uploaded_ += bytes.size();
  gpu_->write(to, std::move(bytes));
  if (uploaded_ < 32 * kMebibyte) return;
  uploaded_ = 0;
  if (const auto earlier = std::exchange(mark_, Download(*gpu_, {})))
    static_cast<void>(earlier->bytes());
}

std::shared_ptr<Pipeline> Context::pipeline(
    const std::string& key, const std::function<std::shared_ptr<Pipeline>()>& make) {
  std::unique_lock lock(pipelines_mutex_);
  if (const auto found = pipelines_.find(key); found != pipelines_.end()) return found->second;
  // A running step must not wait while the kernels of a later one compile.
  lock.unlock();
  std::shared_ptr<Pipeline> made = make();
  lock.lock();
  return pipelines_.try_emplace(key, std::move(made)).first->second;
}

}  // namespace godwit::webgpu
