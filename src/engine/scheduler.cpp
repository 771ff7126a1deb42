#include "engine/scheduler.hpp"

#include <utility>

#include "base/error.hpp"

namespace godwit {
namespace {

bool can_advance(const std::shared_ptr<Sequence>& sequence) {
  return sequence->finished() || sequence->can_end() || !sequence->slot.loaded ||
         sequence->demand(false).tokens > 0;
}

LanguageModel with_taps(LanguageModel language) {
  LoadedModel& model = language.model;
  if (!model.definition.info.embedder) model.definition.add_taps(model.host_layers > 0);
  return language;
}

}  // namespace

Scheduler::Scheduler(LanguageModel language, const Sizing& sizing, const SharedCacheOptions& shared)
    : language_(with_taps(std::move(language))),
      sizing_(sizing),
      runtime_(language_.model, sizing.capacity),
      cache_(
          {sizing.capacity.slots, sizing.capacity.spare_slots - sizing.device_parking,
           sizing.device_cache_bytes},
          {sizing.capacity.device_slots(), sizing.capacity.host_slots - sizing.host_parking,
           sizing.host_cache_bytes},
          sizing.snapshot_bytes, [this](int from, int to) { runtime_.copy(from, to); },
          [this](int slot) { return memory_.commit_for_cache(slot); }),
      shared_(shared.address.empty()
                  ? nullptr
                  : std::make_unique<SharedCache>(shared, language_.model, wakeup_)),
      admission_(language_, sizing_, memory_, parking_, reuse_, workers_),
      counts_{.max_batch = sizing.max_batch,
              .chunk_size = sizing.capacity.chunk_size,
              .max_parked = parking_.room(),
              .device_cache_budget = sizing.device_cache_bytes,
              .host_cache_budget = sizing.host_cache_bytes},
      stats_(counts_),
      thread_([this] { loop(); }) {}

Scheduler::~Scheduler() {
  stopping_ = true;
  wakeup_->signal();
  thread_.join();
}

Generation Scheduler::submit(PreparedRequest request) {
  auto group =
      std::make_shared<SequenceGroup>(std::move(request), sizing_.buffered_events, wakeup_);
  Generation generation(group->channel);
  {
    const std::lock_guard lock(mutex_);
    const std::string& tenant = group->request.tenant;
    const auto own = open_by_tenant_.find(tenant);
    const bool is_new = own == open_by_tenant_.end();
    const std::int64_t places = std::int64_t{sizing_.max_batch} + sizing_.max_queue;
    const std::int64_t share = places / (std::ssize(open_by_tenant_) + (is_new ? 1 : 0));
    if (open_groups_ >= places && (is_new ? 0 : own->second) >= share) {
      fail(ErrorCode::Busy,
           "the engine is full: it has {} requests, for a batch of {} and a queue of {}. Try again "
           "shortly.",
           open_groups_, sizing_.max_batch, sizing_.max_queue);
    }
    inbox_.push_back(group);
    ++open_by_tenant_[tenant];
    ++open_groups_;
    ++stats_.queued;
  }
  wakeup_->signal();
  return generation;
}

EngineStats Scheduler::stats() const {
  std::unique_lock lock(mutex_);
  EngineStats stats = stats_;
  lock.unlock();
  if (shared_) shared_->add_to(stats);
  return stats;
}

void Scheduler::loop() {
  for (wakeup_->reset(); !stopping_; wakeup_->reset()) {
    try {
      if (!iterate()) wakeup_->wait(memory_.deadline());
    } catch (...) {
      fail_batch(std::current_exception());
    }
  }
  receive_requests();
  for (const std::shared_ptr<SequenceGroup>& group : groups_) group->cancel();
  report();
}

bool Scheduler::iterate() {
  const Sequences& sequences = admission_.running();
  const bool had_step = in_flight_ != nullptr;
  if (had_step && needs_tokens()) record();
  const bool scheduled = schedule();
  if (shared_ && !in_flight_) shared_->confirm();

  auto step = std::make_unique<BatchStep>(
      runtime_, admission_.in_prefill_order(), memory_.step_budget(), sizing_.look_ahead,
      in_flight_ ? std::vector<Verifier>{}
                 : speculator_.propose(sequences, admission_.free_slots()));
  if (const auto& budget = step->report().cramped) memory_.note_cramped(*budget);
  if (sizing_.look_ahead) {
    // Both waits are hidden behind the forward pass that has just been started.
    record();
    step->await_matchers(workers_, last_record_ + std::max(step_time_ * 3 / 4,
                                                           speculator_.least_patience(sequences)));
  }
  poll();
  step->finish(sequences, readout_);
  if (!step->empty()) {
    // Slots are copied now, since recording this step may end the sequences that hold them.
    step->take_snapshots(reuse_);
    reuse_.update(sequences);
  }
  step->start_entries(sequences);
  if (step->empty()) return had_step || scheduled || std::ranges::any_of(sequences, can_advance);
  ++counts_.steps;
  counts_.read_tokens += step->prompt_tokens();
  in_flight_ = std::move(step);
  return true;
}

// Nothing else may see a slot that has read guesses, or reuse the slot of its backup.
bool Scheduler::needs_tokens() {
  return !sizing_.look_ahead || in_flight_->report().verifies ||
         speculator_.wants_tokens(admission_.running(), admission_.free_slots());
}

bool Scheduler::schedule() {
  receive_requests();
  poll();
  const bool ended = end_answers();
  admission_.update(counts_.steps);
  give_back_memory();
  speculator_.retire();
  const bool seated = reuse_.update(admission_.running());
  report();
  return ended || seated;
}

void Scheduler::receive_requests() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<SequenceGroup>> arrived = std::exchange(inbox_, {});
  lock.unlock();
  for (const std::shared_ptr<SequenceGroup>& group : arrived) {
    groups_.push_back(group);
    group->guard([&] { admission_.add(group); });
  }
  for (const std::shared_ptr<SequenceGroup>& group : groups_) {
    if (group->channel->cancelled()) group->cancel();
  }
}

void Scheduler::give_back_memory() {
  const bool idle = admission_.idle();
  if (!memory_.is_due(idle)) return;
  std::vector<int> free = admission_.vacate();
  parking_.list_idle(free);
  memory_.give_back(free, idle, [this](int slots) { return cache_.vacate(slots); });
}

void Scheduler::poll() {
  for (const std::shared_ptr<Sequence>& sequence : admission_.running())
    sequence->group().guard([&] { sequence->poll(); });
}

bool Scheduler::end_answers() {
  bool any = false;
  for (const std::shared_ptr<Sequence>& sequence : admission_.running()) {
    if (!sequence->can_end()) continue;
    any = true;
    sequence->group().guard([&] {
      sequence->end(sequence->request().keep_state ? runtime_.read(sequence->slot.index) : State{});
    });
  }
  return any;
}

void Scheduler::record() {
  if (!in_flight_) return;
  const std::unique_ptr<BatchStep> step = std::move(in_flight_);
  counts_.generated_tokens += step->record(readout_, workers_);
  if (shared_) shared_->confirm();
  constexpr std::chrono::milliseconds kLongest(4);
  const Clock::time_point now = Clock::now();
  speculator_.learn(step->report(), now - std::max(last_record_, step->report().started));
  step_time_ = std::min<Clock::duration>(now - std::exchange(last_record_, now), kLongest);
}

void Scheduler::report() {
  const auto closed =
      std::ranges::partition(groups_, [](const auto& group) { return !group->closed(); });
  counts_.running = static_cast<int>(admission_.running().size());
  counts_.parked = parking_.used();
  counts_.preemptions = admission_.preemptions();
  counts_.snapshots = cache_.size();
  counts_.device_cache_bytes = cache_.device_bytes();
  counts_.host_cache_bytes = cache_.host_bytes();
  counts_.cached_tokens = reuse_.cached_tokens();
  counts_.speculation = speculator_.stats();
  {
    const std::lock_guard lock(mutex_);
    stats_ = counts_;
    stats_.queued = admission_.queued() + static_cast<int>(inbox_.size());
    open_groups_ -= static_cast<int>(closed.size());
    for (const std::shared_ptr<SequenceGroup>& group : closed) {
      const auto own = open_by_tenant_.find(group->request.tenant);
      if (own != open_by_tenant_.end() && --own->second == 0) open_by_tenant_.erase(own);
    }
  }
  for (const std::shared_ptr<SequenceGroup>& group : closed) group->report();
  groups_.erase(closed.begin(), closed.end());
}

/// A step that fails leaves its slots, and any snapshot taken behind it, in no known state.
void Scheduler::fail_batch(const std::exception_ptr& failure) {
  in_flight_ = nullptr;
  cache_.clear();
  speculator_.reset();
  if (shared_) shared_->withdraw();
  for (const std::shared_ptr<Sequence>& sequence : admission_.running()) {
    sequence->slot.loaded = false;
    if (!sequence->finished()) sequence->group().fail(failure);
  }
  admission_.drop_parked(failure);
}

}  // namespace godwit
