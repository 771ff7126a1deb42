#pragma once

#include <mutex>

#include "backend/cuda/megakernel.hpp"
#include "backend/cuda/readout.hpp"
#include "backend/cuda/recorder.hpp"
#include "graph/passes.hpp"

namespace godwit::cuda {

/// Runs jobs and slot operations in order on one stream.
class CudaExecutor final : public Executor, public std::enable_shared_from_this<CudaExecutor> {
 public:
  CudaExecutor(std::shared_ptr<const Context> context, const Program& program, Weights weights,
               const Capacity& capacity);
  ~CudaExecutor() override;

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override;

  void clear(int slot) override;
  void load(int slot, std::span<const float> state) override;
  void read(int slot, std::span<float> state) override;
  LaterState read_later(int slot, std::size_t size) override;
  void copy(int from, int to) override;

  void commit(int slot) override;
  void reserve(const StepInfo& info) override;
  void release(std::span<const int> slots, const StepInfo& kept) override;
  [[nodiscard]] std::uint64_t committed_bytes() const override;

  // Used by its jobs.

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] Slots& slots() { return slots_; }
  [[nodiscard]] ReadoutMemory& readout_memory() { return readout_memory_; }
  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }
  [[nodiscard]] cudaStream_t return_stream() const { return return_stream_.get(); }

  /// The forward pass is one CUDA graph, unless HostCalls cut it into several.
  struct Captured {
    struct Stage {
      GraphExec graph;
      const HostCall* then = nullptr;
    };

    std::vector<Stage> stages;
    Buffers buffers;  ///< Keeps alive the buffers that the graphs use.
    BufferId result;
  };
  /// The first graph starts with what `prologue` launches.
  Captured capture(const StepInfo& info, StepView step, const std::function<void(Queue)>& prologue);

 private:
  [[nodiscard]] Bindings bindings() const;
  /// The rows of a buffer that must have memory for such a step.
  [[nodiscard]] int rows_for(const StepInfo& info, std::size_t buffer) const;
  GraphExec record(const std::function<void(Queue)>& launch_all) const;

  std::shared_ptr<const Context> context_;
  int slot_count_;
  bool paged_;  ///< If so, `buffers_` are never replaced.
  Program program_;
  InputParts input_parts_{program_};
  Weights weights_;
  Stream stream_;
  Stream return_stream_;
  Slots slots_;
  ReadoutMemory readout_memory_;
  OwnedWorkspace workspace_;
  DeviceMemory dequant_scratch_;

  std::mutex capturing_;
  Passes passes_{program_};
  Stream capture_stream_;
  Buffers buffers_;
  std::optional<Megakernel> megakernel_;
};

}  // namespace godwit::cuda
