#include "engine/scheduler.hpp"

#include <utility>

#include "base/error.hpp"

namespace godwit {
namespace {

bool can_move(const std::shared_ptr<Track>& track) {
  return track->over() || track->can_end() || !track->seat.placed ||
         track->demand(false).tokens > 0;
}

}  // namespace

Scheduler::Scheduler(LanguageModel language, const Sizing& sizing, const SharedCacheOptions& shared)
    : language_(std::move(language)),
      sizing_(sizing),
      runtime_(language_.model, sizing.capacity),
      cache_({sizing.capacity.slots, sizing.capacity.spare_slots, sizing.device_cache_bytes},
             {sizing.capacity.device_slots(), sizing.capacity.host_slots, sizing.host_cache_bytes},
             sizing.snapshot_bytes, [this](int from, int to) { runtime_.copy(from, to); }),
      shared_(shared.address.empty()
                  ? nullptr
                  : std::make_unique<SharedCache>(shared, language_.model, doorbell_)),
      roster_(language_, sizing.capacity.slots, seating_, workers_),
      counts_{.max_batch = sizing.capacity.slots,
              .chunk_size = sizing.capacity.chunk_size,
              .device_cache_budget = sizing.device_cache_bytes,
              .host_cache_budget = sizing.host_cache_bytes},
      stats_(counts_),
      thread_([this] { loop(); }) {}

Scheduler::~Scheduler() {
  stopping_ = true;
  doorbell_->ring();
  thread_.join();
}

Generation Scheduler::submit(Order order) {
  auto task = std::make_shared<Task>(std::move(order), sizing_.buffered_events, doorbell_);
  Generation generation(task->channel);
  {
    const std::lock_guard lock(mutex_);
    if (open_tasks_ - sizing_.capacity.slots >= sizing_.max_queue) {
      fail(ErrorCode::Busy,
           "the engine is full: it has {} requests, for a batch of {} and a queue of {}. Try again "
           "shortly.",
           open_tasks_, sizing_.capacity.slots, sizing_.max_queue);
    }
    inbox_.push_back(std::move(task));
    ++open_tasks_;
    ++stats_.queued;
  }
  doorbell_->ring();
  return generation;
}

EngineStats Scheduler::stats() const {
  std::unique_lock lock(mutex_);
  EngineStats stats = stats_;
  lock.unlock();
  if (shared_) shared_->add_to(stats);
  return stats;
}

bool Scheduler::idle() const {
  const std::lock_guard lock(mutex_);
  return open_tasks_ == 0 && !reporting_;
}

void Scheduler::loop() {
  for (doorbell_->answer(); !stopping_; doorbell_->answer()) {
    try {
      if (!turn()) doorbell_->wait();
    } catch (...) {
      fail_batch(std::current_exception());
    }
  }
  take_news();
  for (const std::shared_ptr<Task>& task : tasks_) task->cancel();
  report();
}

bool Scheduler::turn() {
  const Tracks& tracks = roster_.running();
  const bool had_step = unrecorded_ != nullptr;
  if (!sizing_.look_ahead) record();
  const bool arranged = arrange();
  if (shared_ && !unrecorded_) shared_->confirm();

  auto pass = std::make_unique<Pass>(runtime_, tracks, sizing_.budget, sizing_.look_ahead);
  if (sizing_.look_ahead) {
    // Both waits are hidden behind the forward pass that has just been started.
    record();
    pass->await_guides(workers_, last_record_ + step_time_ * 3 / 4);
  }
  settle();
  if (!pass->finish(tracks, readout_))
    return had_step || arranged || std::ranges::any_of(tracks, can_move);

  // Slots are copied now, since recording this pass may end the tracks that hold them.
  pass->remember(seating_);
  seating_.update(tracks);
  ++counts_.steps;
  counts_.read_tokens += pass->prompt_tokens();
  unrecorded_ = std::move(pass);
  return true;
}

bool Scheduler::arrange() {
  take_news();
  settle();
  const bool ended = end_answers();
  roster_.update();
  const bool seated = seating_.update(roster_.running());
  report();
  return ended || seated;
}

void Scheduler::take_news() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Task>> arrived = std::exchange(inbox_, {});
  lock.unlock();
  for (const std::shared_ptr<Task>& task : arrived) {
    tasks_.push_back(task);
    task->guard([&] { roster_.add(task); });
  }
  for (const std::shared_ptr<Task>& task : tasks_) {
    if (task->channel->cancelled()) task->cancel();
  }
}

void Scheduler::settle() {
  for (const std::shared_ptr<Track>& track : roster_.running())
    track->task().guard([&] { track->settle(); });
}

bool Scheduler::end_answers() {
  bool any = false;
  for (const std::shared_ptr<Track>& track : roster_.running()) {
    if (!track->can_end()) continue;
    any = true;
    track->task().guard(
        [&] { track->end(track->order().keep_state ? runtime_.read(track->seat.slot) : State{}); });
  }
  return any;
}

void Scheduler::record() {
  if (!unrecorded_) return;
  counts_.generated_tokens += std::exchange(unrecorded_, nullptr)->record();
  if (shared_) shared_->confirm();
  constexpr std::chrono::milliseconds kLongest(4);
  const Clock::time_point now = Clock::now();
  step_time_ = std::min<Clock::duration>(now - std::exchange(last_record_, now), kLongest);
}

void Scheduler::report() {
  const auto closed =
      std::ranges::partition(tasks_, [](const auto& task) { return !task->closed(); });
  counts_.running = static_cast<int>(roster_.running().size());
  counts_.snapshots = cache_.size();
  counts_.device_cache_bytes = cache_.device_bytes();
  counts_.host_cache_bytes = cache_.host_bytes();
  counts_.cached_tokens = seating_.skipped_tokens();
  {
    const std::lock_guard lock(mutex_);
    stats_ = counts_;
    stats_.queued = roster_.queued() + static_cast<int>(inbox_.size());
    open_tasks_ -= static_cast<int>(closed.size());
    reporting_ = true;
  }
  for (const std::shared_ptr<Task>& task : closed) task->report();
  tasks_.erase(closed.begin(), closed.end());
  reporting_ = false;
}

/// A step that fails leaves its slots, and any snapshot taken behind it, in no known state.
void Scheduler::fail_batch(const std::exception_ptr& failure) {
  unrecorded_ = nullptr;
  cache_.clear();
  if (shared_) shared_->withdraw();
  for (const std::shared_ptr<Track>& track : roster_.running()) {
    track->seat.placed = false;
    if (!track->over()) track->task().fail(failure);
  }
}

}  // namespace godwit
