#pragma once

#include <map>

#include "backend/webgpu/readout.hpp"
#include "backend/webgpu/recorder.hpp"
#include "graph/passes.hpp"

namespace godwit::webgpu {

/// A forward pass for one class of steps. Its jobs share it, since the step is data. It is
/// emptied when the memory that it binds is replaced.
struct Recording {
  struct Stage {
    std::shared_ptr<Commands> commands;
    const HostCall* then = nullptr;
  };

  std::vector<Rows> buffers;
  std::vector<Stage> stages;
  BufferId result;
};

class WebGpuExecutor final : public Executor, public std::enable_shared_from_this<WebGpuExecutor> {
 public:
  WebGpuExecutor(std::shared_ptr<Context> context, const Program& program, Weights weights,
                 const Capacity& capacity);

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override;

  void clear(int slot) override { slots_.clear(slot); }
  void load(int slot, std::span<const float> state) override { slots_.load(slot, state); }
  void read(int slot, std::span<float> state) override { slots_.read(slot, state); }
  void copy(int from, int to) override { slots_.copy(from, to); }

  void commit(int slot) override;
  void reserve(const StepInfo& info) override;
  void release(std::span<const int> slots, const StepInfo& kept) override;
  [[nodiscard]] std::uint64_t committed_bytes() const override;

  [[nodiscard]] Gpu& gpu() const { return context_->gpu(); }
  [[nodiscard]] const Program& program() const { return program_; }
  ReadoutRunner& readout_runner() { return readout_runner_; }

  std::shared_ptr<const Recording> recording(const StepInfo& info);
  /// Uploads the step that later dispatches will see.
  void describe(const Step& step);

 private:
  /// Gives the buffers of these RowSets new memory, in as few blocks as bindings allow.
  void allocate(std::initializer_list<RowSet> sets, const StepShape& shape);
  [[nodiscard]] StepShape shape_of(const StepInfo& info) const;
  /// The sizes of buffers that hold such steps, with room to grow.
  [[nodiscard]] StepShape room_for(const StepInfo& info) const;
  void resize(const StepShape& shape);
  void drop_recordings();

  std::shared_ptr<Context> context_;
  Capacity capacity_;
  Program program_;
  Weights weights_;
  Slots slots_;
  ReadoutRunner readout_runner_;
  Range step_;

  std::mutex recording_;
  Passes passes_{program_};
  StepShape largest_;
  std::vector<Rows> buffers_;
  Range scratch_;
  std::map<std::pair<StepShape, Pass>, std::weak_ptr<Recording>> recordings_;
};

}  // namespace godwit::webgpu
