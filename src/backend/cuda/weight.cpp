#include "backend/cuda/weight.hpp"

namespace godwit::cuda {

Buffer::Buffer(const Context& context, int count, int width, Encoding encoding)
    : capacity_(count),
      rows_{nullptr, round_up(width, kPadding), width, encoding == Encoding::F16},
      memory_(context.allocate_zeroed(count * row_bytes(encoding, rows_.stride))) {
  rows_.data = memory_.get();
}

DeviceWeight::DeviceWeight(std::shared_ptr<const Context> context, const WeightSpec& spec)
    : context_(std::move(context)),
      encoding_(spec.encoding),
      buffer_(*context_, spec.use == WeightUse::Vector ? 1 : round_up(spec.rows, kPadding),
              spec.columns, spec.encoding) {}

void DeviceWeight::write(int first_row, std::span<const std::byte> rows) {
  context_->activate();
  const std::size_t size = row_bytes(encoding_, buffer_.rows().width);
  const std::size_t pitch = row_bytes(encoding_, buffer_.rows().stride);
  std::byte* to = static_cast<std::byte*>(buffer_.rows().data) + first_row * pitch;
  cudaStream_t stream = context_->setup_stream();
  check(size == pitch
            ? cudaMemcpyAsync(to, rows.data(), rows.size(), cudaMemcpyHostToDevice, stream)
            : cudaMemcpy2DAsync(to, pitch, rows.data(), size, size, rows.size() / size,
                                cudaMemcpyHostToDevice, stream),
        "upload weights");
  check(cudaStreamSynchronize(stream), "upload weights");
}

}  // namespace godwit::cuda
