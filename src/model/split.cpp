#include "model/split.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace godwit {
namespace {

/// Adds the calls that take the carried buffers from the end of one part to the start of the next.
void join(ProgramParts& parts) {
  std::vector<BufferId>& carried = parts.crossing;
  std::erase_if(carried, [&](BufferId id) { return parts.lower[id].rows == RowSet::Outputs; });
  const auto crossing = std::make_shared<std::vector<float>>();
  const HostCallback leave = [crossing](std::span<const HostRows> buffers) {
    crossing->clear();
    for (const HostRows& rows : buffers) {
      for (std::size_t row = 0; row < rows.size(); ++row)
        crossing->insert(crossing->end(), rows[row].begin(), rows[row].end());
    }
  };
  const HostCallback arrive = [crossing](std::span<const HostRows> buffers) {
    const float* next = crossing->data();
    for (const HostRows& rows : buffers) {
      for (std::size_t row = 0; row < rows.size(); ++row, next += rows.width)
        std::copy_n(next, rows.width, rows[row].begin());
    }
  };
  parts.lower.operations.emplace_back(
      HostCall{.buffers = carried, .callback = leave, .writes = false});
  parts.upper.operations.emplace(parts.upper.operations.begin(),
                                 HostCall{.buffers = carried, .callback = arrive, .reads = false});
}

/// The upper part's output, which both the job's user and later steps wait for.
class Arrival {
 public:
  void set(StepResult output, const std::exception_ptr& error) {
    std::unique_lock lock(mutex_);
    tokens_ = output.tokens;
    error_ = error;
    arrived_ = true;
    changed_.notify_all();
    if (const StepJob::Callback callback = std::exchange(callback_, nullptr)) {
      lock.unlock();
      callback(std::move(output), error);
    } else {
      output_ = std::move(output);
    }
  }

  TokenId token(std::size_t sample) {
    wait();
    return tokens_[sample];
  }

  StepResult take() {
    wait();
    return std::move(output_);
  }

  void then(StepJob::Callback callback) {
    std::unique_lock lock(mutex_);
    if (arrived_) {
      lock.unlock();
      callback(std::move(output_), error_);
    } else {
      callback_ = std::move(callback);
    }
  }

 private:
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return arrived_; });
    if (error_) std::rethrow_exception(error_);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool arrived_ = false;
  std::vector<TokenId> tokens_;
  StepResult output_;
  std::exception_ptr error_;
  StepJob::Callback callback_;
};

/// A sampled token that may not have reached the host yet.
struct SampledToken {
  std::shared_ptr<Arrival> arrival;
  std::size_t sample = 0;

  [[nodiscard]] TokenId get() const { return arrival ? std::max(arrival->token(sample), 0) : 0; }
};

class SplitExecutor final : public Executor, public std::enable_shared_from_this<SplitExecutor> {
 public:
  SplitExecutor(std::shared_ptr<Executor> first, std::shared_ptr<Executor> second,
                std::size_t lower_state, int slots)
      : lower(std::move(first)),
        upper(std::move(second)),
        sampled(slots),
        lower_state_(lower_state) {}

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override;

  void clear(int slot) override {
    lower->clear(slot);
    upper->clear(slot);
  }
  void load(int slot, std::span<const float> state) override {
    lower->load(slot, state.first(lower_state_));
    upper->load(slot, state.subspan(lower_state_));
  }
  void read(int slot, std::span<float> state) override {
    lower->read(slot, state.first(lower_state_));
    upper->read(slot, state.subspan(lower_state_));
  }
  void copy(int from, int to) override {
    lower->copy(from, to);
    upper->copy(from, to);
    sampled[to] = sampled[from];
  }

  // The lower part is on the CPU, whose pages the system gives it as they are written.
  void commit(int slot) override { upper->commit(slot); }
  void reserve(const StepInfo& info) override { upper->reserve(info); }
  void release(std::span<const int> slots, const StepInfo& kept) override {
    upper->release(slots, kept);
  }
  [[nodiscard]] std::uint64_t committed_bytes() const override { return upper->committed_bytes(); }

  const std::shared_ptr<Executor> lower;
  const std::shared_ptr<Executor> upper;
  /// One part samples a token and the other looks it up, so it passes through here.
  std::vector<SampledToken> sampled;

 private:
  std::size_t lower_state_;
};

class SplitJob final : public StepJob {
 public:
  SplitJob(std::shared_ptr<SplitExecutor> executor, const StepInfo& info)
      : executor_(std::move(executor)),
        lower_(executor_->lower->dispatch({info.decode_rows, info.prefill_rows, 0, info.pass})),
        upper_(executor_->upper->dispatch(info)) {}

  void load(const Step& step) override {
    upper_->load({step.rows, step.runs, step.outputs, {}, step.decode_rows, step.pass});
    lower_step_ = step;
    lower_step_.outputs.clear();
  }

  void submit() override {
    for (StepRow& row : lower_step_.rows) {
      if (row.token == StepRow::kSampled) row.token = executor_->sampled[row.slot].get();
    }
    lower_->load(lower_step_);
    lower_->submit();
    lower_->finish({});
    upper_->submit();
  }

  void finish(const Readout& readout) override {
    upper_->finish(readout);
    arrival_ = std::make_shared<Arrival>();
    upper_->back([arrival = arrival_](StepResult output, const std::exception_ptr& error) {
      // The waiter may call finish() again, which frees this closure, before set() has returned.
      std::shared_ptr(arrival)->set(std::move(output), error);
    });
    for (std::size_t i = 0; i < readout.samples.size(); ++i)
      executor_->sampled[readout.samples[i].slot] = {arrival_, i};
  }

  StepResult back() override { return arrival_->take(); }
  void back(Callback callback) override { arrival_->then(std::move(callback)); }

 private:
  std::shared_ptr<SplitExecutor> executor_;
  std::unique_ptr<StepJob> lower_;
  std::unique_ptr<StepJob> upper_;
  Step lower_step_;
  std::shared_ptr<Arrival> arrival_;
};

std::unique_ptr<StepJob> SplitExecutor::dispatch(const StepInfo& info) {
  if (info.pass.entry > 0) return upper->dispatch(info);
  return std::make_unique<SplitJob>(shared_from_this(), info);
}

}  // namespace

bool is_lower(const Definition& definition, int layers, std::size_t weight) {
  return weight < definition.layers[layers].weight ||
         definition.program.weights[weight].use == WeightUse::Table;
}

ProgramParts split_program(const Definition& definition, int layers) {
  const Program& whole = definition.program;
  const LayerStart& cut = definition.layers[layers];
  ProgramParts parts{whole, whole, definition.carried};
  parts.lower.operations.resize(cut.operation);
  parts.lower.logits = {};
  parts.upper.operations.erase(parts.upper.operations.begin(),
                               parts.upper.operations.begin() + std::ssize(parts.lower.operations));
  for (Operation& operation : parts.upper.operations) {
    const auto* look_up = std::get_if<Embed>(&operation);
    if (look_up == nullptr) continue;
    const BufferSpec spec{whole[look_up->table].name, whole[look_up->out].width};
    const BufferId rows = parts.crossing.emplace_back(parts.lower.buffer(spec));
    parts.upper.buffer(spec);
    parts.lower.operations.emplace_back(Embed{look_up->table, rows});
    operation = Map::apply(Activation::None, rows, look_up->out);
  }
  for (std::size_t i = 0; i < whole.weights.size(); ++i)
    (is_lower(definition, layers, i) ? parts.upper : parts.lower).weights[i].rows = 0;
  for (std::size_t i = 0; i < whole.states.size(); ++i)
    (i < cut.state ? parts.upper : parts.lower).states[i].width = 0;
  return parts;
}

std::shared_ptr<Executor> bind_split(const Definition& definition, int layers, Device& lower,
                                     Device& upper, const Weights& weights,
                                     const Capacity& capacity) {
  ProgramParts parts = split_program(definition, layers);
  join(parts);
  return std::make_shared<SplitExecutor>(lower.bind(parts.lower, weights, capacity),
                                         upper.bind(parts.upper, weights, capacity),
                                         parts.lower.state_size(), capacity.all_slots());
}

}  // namespace godwit
