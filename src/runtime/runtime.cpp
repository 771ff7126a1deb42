#include "runtime/runtime.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"

namespace godwit {
namespace {

Capacity checked(const Capacity& capacity) {
  if (std::min(capacity.slots, capacity.chunk_size) < 1 ||
      std::max(capacity.slots, capacity.chunk_size) > Capacity::kMost) {
    fail(ErrorCode::InvalidArgument,
         "the slot count and the chunk size must be from 1 to {}, but are {} and {}",
         Capacity::kMost, capacity.slots, capacity.chunk_size);
  }
  return capacity;
}

void check_slot(int slot, int count) {
  if (slot < 0 || slot >= count) {
    fail(ErrorCode::InvalidArgument, "slot {} is out of range: the runtime has the slots 0 to {}",
         slot, count - 1);
  }
}

bool starts_at_zero(const LoadedModel& model) {
  return model.initial_state.empty() &&
         std::ranges::all_of(model.definition.program.states,
                             [](const StateSpec& part) { return part.initial == 0; });
}

void check_sampler(const Sampler& sampler) {
  const bool valid = sampler.temperature >= 0 && std::isfinite(sampler.temperature) &&
                     sampler.top_p >= 0 && sampler.top_p <= 1 && sampler.top_k >= 0 &&
                     sampler.uniform >= 0 && sampler.uniform < 1;
  if (!valid) {
    fail(ErrorCode::InvalidArgument,
         "a sampler needs a temperature and top-k of 0 or more, a top-p in [0, 1] and a random "
         "number in [0, 1), but has {}, {}, {} and {}",
         sampler.temperature, sampler.top_k, sampler.top_p, sampler.uniform);
  }
}

}  // namespace

void refuse_embedder() {
  fail(ErrorCode::Unsupported,
       "this model is an embedder: it has no output matrix, and so cannot generate or score text. "
       "Ask it for embeddings, or use a language model.");
}

void fail_on_overflow() {
  fail(ErrorCode::Numeric,
       "the model's numbers overflowed: its logits are not finite. "
       "Try --precision fp32; if that fails too, the checkpoint is damaged.");
}

void check_state(const Program& program, std::span<const float> state) {
  if (std::ssize(state) != program.state_size()) {
    fail(ErrorCode::InvalidArgument,
         "the state has {} values, but this model's has {}. Use a state made by this model.",
         state.size(), program.state_size());
  }
  if (!all_finite(state)) fail(ErrorCode::InvalidArgument, "the state holds NaN or infinity");
}

void check_token(const Program& program, std::int64_t id) {
  if (id < 0 || id >= program.tokens) {
    fail(ErrorCode::InvalidArgument,
         "token id {} is out of range: the model has the ids 0 to {}. "
         "Use the tokenizer that belongs to it.",
         id, program.tokens - 1);
  }
}

StepOutput PendingStep::get() && {
  if (!job_) return std::move(output_);
  StepResult result = job_->back();
  job_.reset();
  output_.all_scores = std::move(result.scores);
  auto token = result.tokens.begin();
  for (StepOutput::Entry& entry : output_.entries) {
    if (entry.token) entry.token = *token++;
  }
  return std::move(output_);
}

Runtime::Runtime(const LoadedModel& model, const Capacity& capacity)
    : program_(model.definition.program),
      capacity_(checked(capacity)),
      keeps_initial_(!starts_at_zero(model)),
      executor_(model.bind({capacity.slots, capacity.chunk_size,
                            capacity.spare_slots + (keeps_initial_ ? 1 : 0), capacity.host_slots,
                            capacity.on_demand})),
      jobs_(std::make_shared<StepJobPool>(executor_)),
      status_(capacity.all_slots()),
      committed_(capacity.device_slots(), !capacity.on_demand) {
  if (capacity.on_demand) {
    commit(0);
    jobs_->prepare({}, 2);  // Sampling from kept logits must not fail for lack of memory.
  }
  if (!keeps_initial_) return;
  if (capacity.on_demand) executor_->commit(capacity_.device_slots());
  const State initial = model.initial_state.empty() ? blank_state(program_) : model.initial_state;
  check_state(program_, initial);
  executor_->load(capacity_.device_slots(), initial);
  for (int slot = 0; slot < capacity_.slots && !capacity.on_demand; ++slot) init(slot);
}

StepInfo Runtime::least_step(int slots) const {
  return StepInfo{slots, std::min(kSmallestChunk, capacity_.chunk_size), slots}.padded();
}

void Runtime::reserve(const StepInfo& info) {
  const StepInfo wanted{0, std::max(reserved_.prefill_rows, info.token_rows()),
                        std::max(reserved_.output_rows, info.output_rows)};
  if (!capacity_.on_demand || wanted == reserved_) return;
  reserved_ = wanted;
  executor_->reserve(wanted);
}

void Runtime::shrink_buffers(const StepInfo& kept) {
  if (std::exchange(reserved_, kept) != kept) executor_->release({}, kept);
}

void Runtime::commit(int slot) {
  const int joining = slot < capacity_.slots ? 1 : 0;
  const StepInfo before = reserved_;
  try {
    reserve(least_step(committed_slots_ + joining));
    executor_->commit(slot);
  } catch (...) {
    shrink_buffers(before);
    throw;
  }
  committed_[slot] = true;
  committed_slots_ += joining;
}

void Runtime::release(std::span<const int> slots, bool buffers) {
  for (const int slot : slots) {
    committed_[slot] = false;
    if (slot < capacity_.slots) --committed_slots_;
  }
  const StepInfo least = least_step(committed_slots_);
  const StepInfo kept = buffers ? StepInfo{0, least.token_rows(), least.output_rows} : reserved_;
  if (slots.empty() && kept == reserved_) return;
  reserved_ = kept;
  executor_->release(slots, kept);
}

int Runtime::bound_slot(int slot) const {
  return keeps_initial_ && slot >= capacity_.device_slots() ? slot + 1 : slot;
}

void Runtime::check_usable(int slot, int count) const {
  check_slot(slot, count);
  if (status_[slot] == SlotStatus::Spoiled) {
    fail(ErrorCode::InvalidArgument,
         "slot {} was in a step that failed part of the way. Reset it, or load a state.", slot);
  }
}

void Runtime::init(int slot) {
  check_slot(slot, capacity_.slots);
  if (keeps_initial_) {
    executor_->copy(capacity_.device_slots(), slot);
  } else {
    executor_->clear(slot);
  }
  status_[slot] = SlotStatus::Ready;
}

void Runtime::load(int slot, std::span<const float> state) {
  check_slot(slot, capacity_.slots);
  check_state(program_, state);
  executor_->load(slot, state);
  status_[slot] = SlotStatus::Ready;
}

State Runtime::read(int slot) {
  check_usable(slot, capacity_.slots);
  State state(program_.state_size());
  executor_->read(slot, state);
  return state;
}

LaterState Runtime::read_later(int slot) {
  check_usable(slot, capacity_.slots);
  return executor_->read_later(slot, program_.state_size());
}

void Runtime::copy(int from, int to) {
  check_usable(from, capacity_.all_slots());
  check_slot(to, capacity_.all_slots());
  if (from == to) return;
  executor_->copy(bound_slot(from), bound_slot(to));
  status_[to] = status_[from];
}

void Runtime::check(const Input& input) const {
  std::vector<bool> taken(capacity_.slots);
  for (const SlotInput& sequence : input.sequences) {
    if (sequence.tokens.empty()) continue;
    check_usable(sequence.slot, capacity_.slots);
    if (taken[sequence.slot]) {
      fail(ErrorCode::InvalidArgument, "two sequences name slot {}", sequence.slot);
    }
    taken[sequence.slot] = true;
    if (!sequence.sampler) continue;
    check_sampler(*sequence.sampler);
    if (sequence.outputs == Outputs::None) {
      fail(ErrorCode::InvalidArgument, "slot {} has a sampler but asks for no logits",
           sequence.slot);
    }
  }
}

std::vector<TokenId> Runtime::row_tokens(const SlotInput& sequence, int count,
                                         std::vector<float>& embeddings) const {
  std::vector<TokenId> tokens(count, StepRow::kSampled);
  for (int position = 0; position < count; ++position) {
    const Token& token = sequence.tokens[position];
    if (const auto* id = std::get_if<TokenId>(&token)) {
      check_token(program_, *id);
      tokens[position] = *id;
    } else if (const auto* embedding = std::get_if<Embedding>(&token)) {
      const auto values = *embedding ? std::span(**embedding) : std::span<const float>();
      const int width = program_[program_.embedding].width;
      if (std::ranges::count(program_.weights, WeightUse::Table, &WeightSpec::use) > 1) {
        fail(ErrorCode::Unsupported,
             "RWKV-7a looks each token up in every layer, and so takes no embedding in its place");
      }
      if (std::ssize(values) != width || !all_finite(values)) {
        fail(ErrorCode::InvalidArgument,
             "an embedding needs {} finite values, but one for slot {} has {} values{}", width,
             sequence.slot, values.size(), all_finite(values) ? "" : ", with NaN or infinity");
      }
      embeddings.insert(embeddings.end(), values.begin(), values.end());
      tokens[position] = StepRow::kEmbedded;
    } else if (status_[sequence.slot] != SlotStatus::HasSampled) {
      fail(ErrorCode::InvalidArgument, "slot {} is given its last sampled token, but has none",
           sequence.slot);
    }
  }
  return tokens;
}

StepJobPool::Lease Runtime::load_step(std::span<const Run> runs, std::vector<float> embeddings,
                                      Pass pass) {
  step_.pass = pass;
  step_.rows.clear();
  step_.runs.clear();
  step_.outputs.clear();
  step_.embeddings = std::move(embeddings);
  step_.decode_rows = 0;
  for (const Run& run : runs) {
    const int length = std::max(static_cast<int>(run.tokens.size()), 1);
    step_.runs.push_back(static_cast<std::int32_t>(step_.rows.size()));
    for (int i = 0; i < length; ++i) {
      if (i >= length - run.outputs) step_.outputs.push_back(step_.runs.back() + i);
      step_.rows.push_back(
          {run.tokens.empty() ? StepRow::kSampled : run.tokens[i], run.slot, i, length});
    }
    if (length == 1) ++step_.decode_rows;
  }
  if (!step_.outputs.empty() && !program_.logits) refuse_embedder();
  StepJobPool::Lease job;
  const StepInfo before = reserved_;
  try {
    reserve(step_.info());
    job = jobs_->acquire(step_.info());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    shrink_buffers(before);
    throw NoRoomForStep(error.code(), error.what());
  }
  job->load(step_);
  return job;
}

StepJobPool::Lease Runtime::begin(std::span<const Run> runs, Pass pass,
                                  std::vector<float> embeddings) {
  StepJobPool::Lease job = load_step(runs, std::move(embeddings), pass);
  if (runs.empty()) return job;
  job->submit();
  if (program_.logits) on_step(static_cast<int>(runs.size()));
  return job;
}

PendingStep Runtime::submit(Input& input) {
  return submit(input, {capacity_.chunk_size, capacity_.chunk_size, capacity_.chunk_size});
}

PendingStep Runtime::submit(Input& input, const StepBudget& budget) {
  check(input);
  std::vector<Demand> demands;
  demands.reserve(input.sequences.size());
  for (const SlotInput& sequence : input.sequences)
    demands.push_back({sequence.tokens.size(), sequence.outputs == Outputs::Full});
  const std::vector<int> shares = plan_step(demands, budget);

  StepOutput output{.entries = std::vector<StepOutput::Entry>(shares.size())};
  if (input.scores != Scores::None) output.row_size = program_.vocabulary_size();
  std::vector<std::vector<TokenId>> tokens(shares.size());
  std::vector<float> embeddings;
  std::vector<Run> runs;
  int rows = 0;
  for (const bool decoding : {true, false}) {
    for (std::size_t i = 0; i < shares.size(); ++i) {
      if (shares[i] == 0 || (shares[i] == 1) != decoding) continue;
      const SlotInput& sequence = input.sequences[i];
      const bool last =
          sequence.outputs == Outputs::Last && shares[i] == std::ssize(sequence.tokens);
      const int outputs = demands[i].all_logits ? shares[i] : static_cast<int>(last);
      tokens[i] = row_tokens(sequence, shares[i], embeddings);
      runs.push_back({sequence.slot, tokens[i], outputs});
      output.entries[i] = {shares[i], rows, outputs};
      rows += outputs;
    }
  }
  if (runs.empty()) return {std::move(output), nullptr};

  readout_.clear();
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const SlotInput& sequence = input.sequences[i];
    StepOutput::Entry& entry = output.entries[i];
    if (!sequence.sampler || shares[i] == 0 || shares[i] < std::ssize(sequence.tokens)) continue;
    readout_.samples.push_back(
        {entry.first_row + entry.rows - 1, sequence.slot, *sequence.sampler});
    entry.token = kNoToken;
  }
  readout_.scores = input.scores;
  for (int row = 0; row < rows && input.scores != Scores::None; ++row)
    readout_.score_rows.push_back(row);

  StepJobPool::Lease job = load_step(runs, std::move(embeddings));
  try {
    job->submit();
    job->finish(readout_);
  } catch (...) {
    for (const Run& run : runs) status_[run.slot] = SlotStatus::Spoiled;
    throw;
  }
  on_step(static_cast<int>(runs.size()));

  for (const SampleRequest& sample : readout_.samples)
    status_[sample.slot] = SlotStatus::HasSampled;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    std::deque<Token>& pending = input.sequences[i].tokens;
    pending.erase(pending.begin(), pending.begin() + shares[i]);
  }
  return {std::move(output), std::move(job)};
}

}  // namespace godwit
