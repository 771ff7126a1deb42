#include "backend/cuda/slots.hpp"

#include <algorithm>
#include <utility>

namespace godwit::cuda {

Slots::Slots(const Context& context, cudaStream_t stream, const Program& program,
             const Capacity& capacity)
    : context_(context),
      stream_(stream),
      parts_(program.states),
      transfers_(capacity.device_slots()),
      host_states_(capacity.host_slots),
      transfer_stream_(context.make_stream()),
      reached_(context.make_event()) {
  for (const StateSpec& part : parts_) {
    offsets_.push_back(stride_);
    stride_ += round_up(part.size(), kPadding);
  }
  states_ = context.allocate_zeroed(capacity.device_slots() * slot_bytes());
  sampled_ = context.allocate_zeroed(capacity.all_slots() * sizeof(TokenId));
}

Slots::~Slots() { cudaStreamSynchronize(transfer_stream_.get()); }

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

void* Slots::address(int slot) {
  if (slot < std::ssize(transfers_)) return start(slot);
  PinnedMemory& memory = host_states_[slot - transfers_.size()];
  if (!memory) memory = context_.allocate_pinned(slot_bytes());
  return memory.get();
}

bool Slots::aside(int slot) {
  if (slot >= std::ssize(transfers_)) return true;
  Transfer& transfer = transfers_[slot];
  transfer.pending = transfer.pending && cudaEventQuery(transfer.done.get()) != cudaSuccess;
  return transfer.pending;
}

template <class Enqueue>
void Slots::order(std::initializer_list<int> slots, const Enqueue& enqueue) {
  if (std::ranges::none_of(slots, [&](int slot) { return aside(slot); })) return enqueue(stream_);
  check(cudaEventRecord(reached_.get(), stream_), "order a transfer");
  check(cudaStreamWaitEvent(transfer_stream_.get(), reached_.get()), "order a transfer");
  enqueue(transfer_stream_.get());
  for (const int slot : slots) {
    if (slot >= std::ssize(transfers_)) continue;
    Transfer& transfer = transfers_[slot];
    if (!transfer.done) transfer.done = context_.make_event();
    check(cudaEventRecord(transfer.done.get(), transfer_stream_.get()), "order a transfer");
    transfer.pending = true;
  }
}

void Slots::await(int slot) {
  if (std::exchange(transfers_[slot].pending, false))
    check(cudaStreamWaitEvent(stream_, transfers_[slot].done.get()), "order a transfer");
}

void Slots::clear(int slot) {
  order({slot}, [&](cudaStream_t stream) {
    check(cudaMemsetAsync(start(slot), 0, slot_bytes(), stream), "clear a state");
  });
}

void Slots::load(int slot, std::span<const float> state) {
  await(slot);
  std::vector<float> image(stride_);
  for_values([&](std::int64_t host, std::int64_t device) { image[device] = state[host]; });
  check(cudaMemcpyAsync(start(slot), image.data(), slot_bytes(), cudaMemcpyHostToDevice, stream_),
        "load a state");
  check(cudaStreamSynchronize(stream_), "load a state");
}

void Slots::read(int slot, std::span<float> state) {
  await(slot);
  std::vector<float> image(stride_);
  check(cudaMemcpyAsync(image.data(), start(slot), slot_bytes(), cudaMemcpyDeviceToHost, stream_),
        "read a state");
  check(cudaStreamSynchronize(stream_), "read a state");
  for_values([&](std::int64_t host, std::int64_t device) { state[host] = image[device]; });
}

void Slots::copy(int from, int to) {
  const void* source = address(from);
  void* target = address(to);
  order({from, to}, [&](cudaStream_t stream) {
    check(cudaMemcpyAsync(target, source, slot_bytes(), cudaMemcpyDefault, stream), "copy a state");
    check(cudaMemcpyAsync(sampled() + to, sampled() + from, sizeof(TokenId),
                          cudaMemcpyDeviceToDevice, stream),
          "copy a state");
  });
}

}  // namespace godwit::cuda
