#include "backend/cuda/slots.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace godwit::cuda {
namespace {

StateFormat format_of(const StateSpec& part) {
  if (part.quantisable) return StateFormat::Int16;
  return part.encoding == Encoding::F16 ? StateFormat::Fp16 : StateFormat::Fp32;
}

std::int64_t bytes_of(const StateSpec& part) {
  if (format_of(part) == StateFormat::Int16)
    return std::int64_t{kInt16HeadBytes} * (part.width / kFusedHeadSize);
  return row_bytes(part.encoding, round_up(part.size(), kPadding));
}

}  // namespace

std::int64_t slot_bytes_of(const Program& program) {
  std::int64_t bytes = 0;
  for (const StateSpec& part : program.states) bytes += bytes_of(part);
  return bytes;
}

Slots::Slots(const Context& context, cudaStream_t stream, const Program& program,
             const Capacity& capacity)
    : context_(context),
      stream_(stream),
      parts_(program.states),
      slot_bytes_(slot_bytes_of(program)),
      states_(context, capacity.device_slots() * slot_bytes_, capacity.on_demand),
      sampled_(context.allocate_zeroed(capacity.all_slots() * sizeof(TokenId))),
      transfers_(capacity.device_slots()),
      host_states_(capacity.host_slots),
      transfer_stream_(context.make_stream()),
      reached_(context.make_event()) {
  std::int64_t offset = 0;
  for (const StateSpec& part : parts_)
    offsets_.push_back(std::exchange(offset, offset + bytes_of(part)));
}

Slots::~Slots() { cudaStreamSynchronize(transfer_stream_.get()); }

void Slots::release(std::span<const int> slots) {
  check(cudaStreamSynchronize(transfer_stream_.get()), "move a state");
  for (const int slot : slots) states_.drop(slot * slot_bytes_, slot_bytes_);
}

StatePart Slots::part(StateId id) const {
  return {start(0) + offsets_[id.index], slot_bytes_, format_of(parts_[id.index])};
}

void Slots::Staging::wait() const { check(cudaEventSynchronize(moved.get()), "move a state"); }

std::shared_ptr<Slots::Staging> Slots::take_staging(std::size_t floats) {
  const auto free =
      std::ranges::find_if(stagings_, [](const auto& staging) { return staging.use_count() == 1; });
  if (free == stagings_.end()) {
    return stagings_.emplace_back(std::make_shared<Staging>(
        Staging{context_.allocate_pinned(floats * sizeof(float)), context_.make_event()}));
  }
  std::atomic_thread_fence(std::memory_order_acquire);  // Follows the last holder's reads.
  std::rotate(free, free + 1, stagings_.end());
  stagings_.back()->wait();
  return stagings_.back();
}

void Slots::stage(Staging& staging, int slot, bool into_state) {
  await(slot);
  float* values = staging.values();
  for (int n = 0; n < std::ssize(parts_); values += parts_[n++].size())
    copy_state(stream_, copy_of({n}, into_state), slot, values);
  check(cudaEventRecord(staging.moved.get(), stream_), "move a state");
}

void* Slots::address(int slot) {
  if (slot < std::ssize(transfers_)) return start(slot);
  PinnedMemory& memory = host_states_[slot - transfers_.size()];
  if (!memory) memory = context_.allocate_pinned(slot_bytes_);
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
    check(cudaMemsetAsync(start(slot), 0, slot_bytes_, stream), "clear a state");
  });
}

void Slots::load(int slot, std::span<const float> state) {
  const std::shared_ptr<Staging> staging = take_staging(state.size());
  std::ranges::copy(state, staging->values());
  stage(*staging, slot, true);
}

void Slots::read(int slot, std::span<float> state) {
  std::ranges::copy(read_later(slot, state.size())(), state.begin());
}

LaterState Slots::read_later(int slot, std::size_t size) {
  std::shared_ptr<Staging> staging = take_staging(size);
  stage(*staging, slot, false);
  return [staging = std::move(staging), size, &context = context_] {
    context.activate();
    staging->wait();
    return std::span<const float>(staging->values(), size);
  };
}

void Slots::copy(int from, int to) {
  const void* source = address(from);
  void* target = address(to);
  order({from, to}, [&](cudaStream_t stream) {
    check(cudaMemcpyAsync(target, source, slot_bytes_, cudaMemcpyDefault, stream), "copy a state");
    check(cudaMemcpyAsync(sampled() + to, sampled() + from, sizeof(TokenId),
                          cudaMemcpyDeviceToDevice, stream),
          "copy a state");
  });
}

}  // namespace godwit::cuda
