#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "godwit/device.hpp"
#include "godwit/events.hpp"
#include "graph/program.hpp"
#include "graph/sampling.hpp"
#include "graph/step.hpp"

// What a back end implements. Arguments have been checked by the runtime before they get here.
// Every object keeps alive what it needs, so they may be destroyed in any order.

namespace godwit {

/// A weight in a device's memory, in the layout that its kernels read.
class Weight {
 public:
  virtual ~Weight() = default;

  /// Stores whole rows, given in the weight's encoding. `first_row` is a multiple of kRowBlock.
  virtual void write(int first_row, std::span<const std::byte> rows) = 0;

  static constexpr int kRowBlock = 64;
};

/// One for each of a Program's `weights`, all made by one device.
using Weights = std::vector<std::shared_ptr<const Weight>>;

/// The results of a Readout.
struct StepResult {
  std::vector<TokenId> tokens;   ///< One per sample.
  std::vector<float> shares;     ///< One per sample: its probability after the filters.
  std::vector<float> log_probs;  ///< One per query; NaN if the row is not finite.
  /// Each query's top tokens in turn, exactly as many as it asked for, the likeliest first.
  std::vector<Alternative> alternatives;
  std::vector<float> scores;  ///< [score row, token]
  /// [pool, channel]. The CPU adds in double, so that a mean is the same wherever steps end.
  std::vector<double> sums;
};

/// A prepared step, to be used any number of times: load, submit, finish, back.
///
/// An executor's jobs run in the order of their submission and share its buffers, so no other job
/// may be submitted between a job's submit() and its finish(). After that, the next one may be
/// submitted at once, and overlaps this one's read-back.
class StepJob {
 public:
  /// Gets the output, or an error. It may be called on any thread and must not call the device.
  using Callback = std::function<void(StepResult, std::exception_ptr)>;

  virtual ~StepJob() = default;

  /// Takes a step of this job's class. Waits for the job's previous use, if that still runs.
  virtual void load(const Step& step) = 0;
  /// Starts the forward pass. Blocks only until its last HostCall, if it has any.
  virtual void submit() = 0;
  /// Starts sampling and read-back. Does not wait for the device, and keeps no pointer into the
  /// readout. Until another job is submitted, it may be called again after back(), to sample more
  /// of the same logits.
  virtual void finish(const Readout& readout) = 0;
  /// Waits for the output.
  virtual StepResult back() = 0;
  virtual void back(Callback callback) = 0;
};

class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  /// Prepares a job without running it. May be called from any thread, also while jobs run.
  virtual std::unique_ptr<StepJob> dispatch(const StepInfo& info) = 0;
};

/// Waits for a state's read-back and returns its values, which live as long as this function. Any
/// thread may call it while the executor exists.
using LaterState = std::function<std::span<const float>()>;

/// A program bound to its weights, with the state slots that its jobs advance. The calls on slots
/// take effect after every job submitted before them. Host states are as Program::state_size()
/// says.
class Executor : public Dispatcher {
 public:
  virtual void clear(int slot) = 0;
  virtual void load(int slot, std::span<const float> state) = 0;
  virtual void read(int slot, std::span<float> state) = 0;
  /// As read(), for a state of `size` values, but the wait may be deferred to the result's caller.
  virtual LaterState read_later(int slot, std::size_t size) {
    std::vector<float> state(size);
    read(slot, state);
    return [state = std::move(state)] { return std::span(state); };
  }
  /// Copies the state and the last sampled token, without leaving the device.
  virtual void copy(int from, int to) = 0;

  // These are for Capacity::on_demand. None may come between a job's submit() and its finish().

  /// Gives a device slot its memory, but no state. Throws OutOfMemory.
  virtual void commit(int /*slot*/) {}
  /// Makes the buffers hold steps of up to this size. Throws OutOfMemory.
  virtual void reserve(const StepInfo& /*info*/) {}
  /// Gives back what it can of these slots' memory, and of the buffers beyond what `kept` needs.
  /// Slot 0 is never among them. Waits for the device.
  virtual void release(std::span<const int> /*slots*/, const StepInfo& /*kept*/) {}
  /// The memory that its slots and buffers have taken on demand.
  [[nodiscard]] virtual std::uint64_t committed_bytes() const { return 0; }
};

/// What an executor is sized for.
struct Capacity {
  static constexpr int kMost = 16384;  ///< The limit of `slots` and of `chunk_size`.

  int slots = 1;
  int chunk_size = 256;  ///< The most prefill rows in a step, beside one row per slot.
  int spare_slots = 0;   ///< Extra slots that hold states but join no step.
  /// Extra slots in host memory, each allocated when first written. Only copy() may name them, to
  /// or from a device slot, and it does not wait for the transfer.
  int host_slots = 0;
  /// If set, a device slot may be named only once it is committed, and a step may be loaded only
  /// once its size is reserved. Slot 0 must be committed before any step.
  bool on_demand = false;

  [[nodiscard]] int device_slots() const { return slots + spare_slots; }
  [[nodiscard]] int all_slots() const { return device_slots() + host_slots; }

  [[nodiscard]] int token_rows() const { return padded_rows(slots) + padded_rows(chunk_size); }
  /// A buffer's initial row count. Output buffers grow if a step needs more.
  [[nodiscard]] int rows(RowSet set) const {
    return set == RowSet::Tokens ? token_rows() : padded_rows(slots);
  }
};

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual std::uint64_t available_memory() const = 0;

  /// Whether it can bind with Capacity::on_demand.
  [[nodiscard]] virtual bool grows_on_demand() const { return true; }

  /// The memory that allocate() takes.
  [[nodiscard]] virtual std::uint64_t footprint(const WeightSpec& spec) const {
    return spec.bytes();
  }
  /// The memory that bind() takes for each slot.
  [[nodiscard]] virtual std::uint64_t slot_footprint(const Program& program) const {
    return program.slot_bytes();
  }
  virtual std::shared_ptr<Weight> allocate(const WeightSpec& spec) = 0;

  /// Composes the coarse operations that this device has no kernel for, and allocates the buffers
  /// and the cleared slots.
  virtual std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                         const Capacity& capacity) = 0;
};

}  // namespace godwit
