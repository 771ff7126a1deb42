#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "godwit/error.hpp"
#include "model/model.hpp"
#include "runtime/input.hpp"
#include "runtime/plan.hpp"
#include "runtime/state.hpp"
#include "runtime/step_job_pool.hpp"

namespace godwit {

/// The output of one step.
struct StepOutput {
  struct Entry {
    int consumed = 0;  ///< How many of the sequence's tokens the step took.
    int first_row = 0;
    int rows = 0;
    /// The sampled token, or kNoToken if the logits were not finite.
    std::optional<TokenId> token;
  };

  std::vector<Entry> entries;  ///< One for each sequence of the input.
  std::vector<float> all_scores;
  std::size_t row_size = 0;  ///< Zero unless scores were asked for.

  /// The rows of scores that a sequence got in this step, concatenated.
  [[nodiscard]] std::span<const float> scores(std::size_t sequence) const {
    const Entry& entry = entries[sequence];
    return std::span(all_scores).subspan(entry.first_row * row_size, entry.rows * row_size);
  }
};

/// A submitted step. Destroying it discards the output, but the slots still advance.
class PendingStep {
 public:
  PendingStep(StepOutput output, StepJobPool::Lease job)
      : output_(std::move(output)), job_(std::move(job)) {}

  /// Waits for the step.
  StepOutput get() &&;

 private:
  StepOutput output_;
  StepJobPool::Lease job_;
};

/// The tokens of one slot in a step.
struct Run {
  int slot = 0;
  std::span<const TokenId> tokens;  ///< Empty stands for the slot's last sampled token.
  int outputs = 0;                  ///< This many of the last tokens get logits.
};

/// The device lacks the memory for a step of this size. Nothing has run, so a smaller step may be
/// tried.
struct NoRoomForStep : Error {
  using Error::Error;
};

/// Advances the slots of one model, step by step. For one thread at a time.
///
/// The scheduler plans its steps itself and calls begin(). Everything else queues tokens in an
/// Input and calls submit(), which plans with the same function.
class Runtime {
 public:
  Runtime(const LoadedModel& model, const Capacity& capacity);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const Capacity& capacity() const { return capacity_; }
  /// How many steps have waited for their jobs to be prepared. Their times are not typical.
  [[nodiscard]] int prepared_jobs() const { return jobs_->misses(); }

  /// Starts one step and removes its tokens from `input`. If they are refused, neither the input
  /// nor any slot has changed. If the step itself fails, the input is kept too, but its slots are
  /// refused until init(), load() or copy() gives them a state again.
  PendingStep submit(Input& input, const StepBudget& budget);
  /// The same, with the chunk size as the whole budget.
  PendingStep submit(Input& input);
  /// Runs one step. Callers loop until the input is exhausted.
  StepOutput infer(Input& input) { return submit(input).get(); }

  /// Starts only the forward pass of a step. The caller then samples and reads back through the
  /// job. The runs are not validated. Runs of one token must come first, and the output rows follow
  /// the order of the runs. With no runs, the job can only sample from supplied logits. Throws
  /// NoRoomForStep.
  StepJobPool::Lease begin(std::span<const Run> runs, Pass pass = {},
                           std::vector<float> embeddings = {});

  // These take effect after every step submitted so far.
  /// Returns a slot to the model's initial state, in which every slot starts.
  void init(int slot);
  void load(int slot, std::span<const float> state);
  [[nodiscard]] State read(int slot);
  [[nodiscard]] LaterState read_later(int slot);
  /// Forks a slot on the device, with its last sampled token. Either may be a spare or host slot.
  void copy(int from, int to);

  // With Capacity::on_demand, only slot 0 has memory at first, and no slot has a state.

  static constexpr int kSmallestChunk = 32;
  [[nodiscard]] bool is_committed(int slot) const { return committed_[slot]; }
  /// How many of the slots that join steps are.
  [[nodiscard]] int committed_slots() const { return committed_slots_; }
  /// Gives a device slot its memory. The buffers then also hold a step in which every committed
  /// slot decodes beside the smallest chunk. Throws OutOfMemory.
  void commit(int slot);
  /// Gives back these slots' memory, and with `buffers`, what larger steps than that have taken.
  void release(std::span<const int> slots, bool buffers);
  [[nodiscard]] std::uint64_t committed_bytes() const { return executor_->committed_bytes(); }

 protected:
  /// Called once a step of this many sequences has its job.
  virtual void on_step(int /*sequences*/) {}
  StepJobPool& jobs() { return *jobs_; }

 private:
  enum class SlotStatus : char { Ready, HasSampled, Spoiled };

  void check_usable(int slot, int count) const;
  /// The executor's index of the slot.
  [[nodiscard]] int bound_slot(int slot) const;
  void check(const Input& input) const;
  /// The ids of a sequence's first tokens in a step's rows. Embeddings are appended to
  /// `embeddings`.
  std::vector<TokenId> row_tokens(const SlotInput& sequence, int count,
                                  std::vector<float>& embeddings) const;
  /// Returns a job with the step's input loaded. Nothing has run yet.
  StepJobPool::Lease load_step(std::span<const Run> runs, std::vector<float> embeddings,
                               Pass pass = {});
  void reserve(const StepInfo& info);
  /// Undoes a reserve() that has failed, or that was for nothing.
  void shrink_buffers(const StepInfo& kept);
  [[nodiscard]] StepInfo least_step(int slots) const;

  Program program_;
  Capacity capacity_;
  /// Whether the initial state is not all zeros. An extra slot, hidden from callers, then holds it.
  bool keeps_initial_;
  std::shared_ptr<Executor> executor_;
  std::shared_ptr<StepJobPool> jobs_;
  std::vector<SlotStatus> status_;
  std::vector<bool> committed_;
  int committed_slots_ = 0;
  StepInfo reserved_;  ///< The largest so far, with all its token rows as prefill.
  Step step_;
  Readout readout_;
};

/// Throws Unsupported for a model that gives no logits.
[[noreturn]] void refuse_embedder();
/// Throws the Numeric error for a model whose logits are not finite.
[[noreturn]] void fail_on_overflow();

/// Throws InvalidArgument unless the values have the size of the program's state and are finite.
void check_state(const Program& program, std::span<const float> state);
/// Throws InvalidArgument unless the id is in the program's vocabulary.
void check_token(const Program& program, std::int64_t id);

}  // namespace godwit
