#include "backend/cuda/host_call.hpp"

#include <algorithm>

namespace godwit::cuda {
namespace {

/// A host copy of a buffer's live rows, as floats, including each row's padding.
class HostCopy {
 public:
  HostCopy(const Rows& rows, std::vector<int> slots, cudaStream_t stream)
      : rows_(rows),
        slots_(std::move(slots)),
        stream_(stream),
        floats_(slots_.size() * rows.stride),
        halves_(rows.half ? floats_.size() : 0) {}

  void fetch() {
    transfer(stored().data(), rows_.data, cudaMemcpyDeviceToHost);
    std::ranges::transform(halves_, floats_.begin(), [](Half value) { return to_float(value); });
  }

  void put_back() {
    if (rows_.half) std::ranges::transform(floats_, halves_.begin(), to_half);
    transfer(rows_.data, stored().data(), cudaMemcpyHostToDevice);
  }

  HostRows view() {
    return {floats_.data(), static_cast<std::size_t>(rows_.stride),
            static_cast<std::size_t>(rows_.width), slots_};
  }

 private:
  std::span<std::byte> stored() {
    return rows_.half ? std::as_writable_bytes(std::span(halves_))
                      : std::as_writable_bytes(std::span(floats_));
  }

  void transfer(void* to, const void* from, cudaMemcpyKind kind) {
    if (floats_.empty()) return;
    check(cudaMemcpyAsync(to, from, stored().size(), kind, stream_), "copy a buffer");
    check(cudaStreamSynchronize(stream_), "run a step");
  }

  Rows rows_;
  std::vector<int> slots_;
  cudaStream_t stream_;
  std::vector<float> floats_;
  std::vector<Half> halves_;
};

}  // namespace

void run_host_call(const HostCall& call, const Program& program, const Buffers& buffers,
                   const Step& step, cudaStream_t stream) {
  std::vector<HostCopy> copies;
  std::vector<HostRows> views;
  copies.reserve(call.buffers.size());
  for (const BufferId id : call.buffers) {
    HostCopy& copy =
        copies.emplace_back(buffers[id.index]->rows(), step.slots(program[id].rows), stream);
    if (call.reads) copy.fetch();
    views.push_back(copy.view());
  }
  call.callback(views);
  if (!call.writes) return;
  for (HostCopy& copy : copies) copy.put_back();
}

}  // namespace godwit::cuda
