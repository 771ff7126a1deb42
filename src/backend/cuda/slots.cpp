#include "backend/cuda/slots.hpp"

namespace godwit::cuda {

Slots::Slots(const Context& context, cudaStream_t stream, const Program& program, int count)
    : stream_(stream), parts_(program.states) {
  for (const StateSpec& part : parts_) {
    offsets_.push_back(stride_);
    stride_ += round_up(part.size(), kPadding);
  }
  states_ = context.allocate_zeroed(count * slot_bytes());
  sampled_ = context.allocate_zeroed(count * sizeof(TokenId));
}

template <class Visit>
void Slots::for_values(const Visit& visit) const {
  std::int64_t host = 0;
  for (std::size_t n = 0; n < parts_.size(); ++n) {
    const std::int64_t size = std::max(parts_[n].head_size, 1);
    for (std::int64_t head = 0; head < parts_[n].size(); head += size * size) {
      for (std::int64_t key = 0; key < size; ++key) {
        for (std::int64_t value = 0; value < size; ++value)
          visit(host++, offsets_[n] + head + value * size + key);
      }
    }
  }
}

void Slots::clear(int slot) {
  check(cudaMemsetAsync(start(slot), 0, slot_bytes(), stream_), "clear a state");
}

void Slots::load(int slot, std::span<const float> state) {
  std::vector<float> image(stride_);
  for_values([&](std::int64_t host, std::int64_t device) { image[device] = state[host]; });
  check(cudaMemcpyAsync(start(slot), image.data(), slot_bytes(), cudaMemcpyHostToDevice, stream_),
        "load a state");
  check(cudaStreamSynchronize(stream_), "load a state");
}

void Slots::read(int slot, std::span<float> state) {
  std::vector<float> image(stride_);
  check(cudaMemcpyAsync(image.data(), start(slot), slot_bytes(), cudaMemcpyDeviceToHost, stream_),
        "read a state");
  check(cudaStreamSynchronize(stream_), "read a state");
  for_values([&](std::int64_t host, std::int64_t device) { state[host] = image[device]; });
}

void Slots::copy(int from, int to) {
  check(cudaMemcpyAsync(start(to), start(from), slot_bytes(), cudaMemcpyDeviceToDevice, stream_),
        "copy a state");
  check(cudaMemcpyAsync(sampled() + to, sampled() + from, sizeof(TokenId), cudaMemcpyDeviceToDevice,
                        stream_),
        "copy a state");
}

}  // namespace godwit::cuda
