#include "engine/shared_cache.hpp"

#include <algorithm>

#include "base/broken_pipes.hpp"
#include "base/error.hpp"
#include "base/progress.hpp"
#include "engine/snapshot_plan.hpp"
#include "runtime/state.hpp"

namespace godwit {
namespace {

constexpr int kReaders = 4;
constexpr int kWriters = 4;
/// Each pending write holds a state in memory, so writes beyond this many are dropped.
constexpr std::size_t kMostUnwritten = 32;
/// Snapshots can be at any position, but most are near a prompt's end, between messages or on the
/// snapshot grid. This many positions of each kind are tried.
constexpr std::size_t kMostTried = 1024;
constexpr std::chrono::seconds kRest(1);
constexpr std::chrono::minutes kBetweenRemarks(1);

std::size_t default_least_tokens(const DeviceInfo& device) {
  return device.kind == DeviceKind::DiscreteGpu ? 256 : 16;
}

/// The longest first.
std::vector<std::size_t> lengths_to_try(std::span<const std::size_t> boundaries,
                                        std::size_t shortest, std::size_t longest,
                                        std::size_t near_the_end) {
  std::vector<std::size_t> lengths;
  for (std::size_t length = longest; length >= shortest && lengths.size() < near_the_end; --length)
    lengths.push_back(length);

  const std::size_t last = lengths.back();
  std::set<std::size_t, std::greater<>> earlier;
  const auto before =
      boundaries.first(std::ranges::lower_bound(boundaries, last) - boundaries.begin());
  for (const std::size_t end : before.last(std::min(before.size(), kMostTried)))
    earlier.insert(end);
  if (!before.empty()) earlier.insert(before.front());
  for (std::size_t n = (last - 1) / kSnapshotGrid, tried = 0; n > 0 && tried < kMostTried; ++tried)
    earlier.insert(n-- * kSnapshotGrid);
  lengths.insert(lengths.end(), earlier.begin(), earlier.upper_bound(shortest));
  return lengths;
}

}  // namespace

SharedCache::SharedCache(const SharedCacheOptions& options, const LoadedModel& model,
                         std::shared_ptr<Wakeup> scheduler)
    : options_(options),
      address_(store::parse_address(options.address)),
      entries_(model),
      least_tokens_(options.least_tokens > 0 ? options.least_tokens
                                             : default_least_tokens(model.device->info())),
      scheduler_(std::move(scheduler)) {
  if (model.digest.empty()) {
    fail(ErrorCode::InvalidArgument,
         "a model with hooks cannot use a shared cache, since other processes cannot tell what "
         "they do to a state. Leave out one or the other.");
  }
  const bool timeout_fits = options.timeout_seconds > 0 && options.timeout_seconds <= 3600;
  if (!timeout_fits || options.least_tokens < 0) {
    fail(ErrorCode::InvalidArgument,
         "the shared cache's timeout must be above 0 and at most 3600 seconds, and its least "
         "tokens 0 or more, but they are {} and {}",
         options.timeout_seconds, options.least_tokens);
  }
  if (options.bytes < entries_.bytes()) {
    fail(ErrorCode::InvalidArgument,
         "the shared cache may hold {}, but one state of this model takes {}. Allow it more.",
         format_bytes(options.bytes), format_bytes(entries_.bytes()));
  }
  try {
    for (int i = 0; i < kReaders; ++i) threads_.emplace_back([this] { keep_reading(); });
    for (int i = 0; i < kWriters; ++i) threads_.emplace_back([this] { keep_writing(); });
    threads_.emplace_back([this] { keep_time(); });
  } catch (...) {
    stop();
    throw;
  }
}

SharedCache::~SharedCache() { stop(); }

void SharedCache::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  for (std::condition_variable* news : {&to_read_, &to_write_, &to_time_}) news->notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::unique_ptr<store::Store> SharedCache::open() const {
  if (const auto* server = std::get_if<store::ServerAddress>(&address_))
    return store::open_valkey(*server, options_.bytes, std::max(options_.timeout_seconds, 1.0));
  return store::open_folder(std::get<std::filesystem::path>(address_), options_.bytes);
}

std::shared_ptr<Fetch> SharedCache::fetch(const SequenceGroup& group, std::size_t shortest,
                                          std::size_t longest) {
  auto fetch = std::make_shared<Fetch>();
  fetch->prompt = {group.channel, &group.prompt()};
  fetch->initial = group.request.initial;
  fetch->scope = group.request.cache_scope;
  // The last turn may not have shared its final tokens, if they were too few to be worth a state.
  const std::size_t near_the_end = kMostTried + std::min(least_tokens_, 8 * kMostTried);
  fetch->lengths = lengths_to_try(group.request.boundaries, shortest, longest, near_the_end);
  const std::chrono::duration<double> timeout(options_.timeout_seconds);
  fetch->asked = Clock::now();
  fetch->deadline = fetch->asked + std::chrono::duration_cast<Clock::duration>(timeout);

  const std::lock_guard lock(mutex_);
  if (from_reading_.lasts()) return nullptr;
  timed_.emplace_back(fetch->deadline, fetch);
  unread_.push_back(fetch);
  to_read_.notify_one();
  if (timed_.size() == 1) to_time_.notify_one();
  return fetch;
}

void SharedCache::offer(const PreparedRequest& request, std::span<const TokenId> tokens,
                        Runtime& runtime, int slot) {
  {
    const std::lock_guard lock(mutex_);
    if (from_writing_.lasts() || offers_.size() + unwritten_.size() >= kMostUnwritten) {
      ++stats_.dropped_writes;
      return;
    }
  }
  try {
    offers_.push_back({{tokens.begin(), tokens.end()},
                       request.initial,
                       request.cache_scope,
                       runtime.read_later(slot)});
    return;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is counted below.
  }
  const std::lock_guard lock(mutex_);
  ++stats_.dropped_writes;
}

void SharedCache::confirm() {
  if (offers_.empty()) return;
  const std::lock_guard lock(mutex_);
  std::ranges::move(std::exchange(offers_, {}), std::back_inserter(unwritten_));
  to_write_.notify_all();
}

void SharedCache::add_to(EngineStats& stats) const {
  const std::lock_guard lock(mutex_);
  stats.shared = stats_;
}

void SharedCache::end(Fetch& fetch) {
  ++(fetch.length > 0 ? stats_.hits : stats_.misses);
  fetch.done = true;
  scheduler_->signal();
}

void SharedCache::keep_reading() {
  survive_broken_pipes();
  Link from{open()};
  for (std::unique_lock lock(mutex_);;) {
    to_read_.wait(lock, [this] { return stopping_ || !unread_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Fetch> fetch = std::move(unread_.front());
    unread_.pop_front();
    std::pair<State, std::size_t> found;
    if (!fetch->done && !from_reading_.lasts()) {
      lock.unlock();
      attempt(from_reading_, [&] { found = read(from, *fetch); });
      lock.lock();
      if (!fetch->done) last_timely_read_ = Clock::now();
    }
    if (fetch->done) continue;
    std::tie(fetch->state, fetch->length) = std::move(found);
    end(*fetch);
  }
}

void SharedCache::keep_writing() {
  survive_broken_pipes();
  Link to{open()};
  for (std::unique_lock lock(mutex_);;) {
    to_write_.wait(lock, [this] { return stopping_ || !unwritten_.empty(); });
    if (unwritten_.empty()) return;
    const Write next = std::move(unwritten_.front());
    unwritten_.pop_front();
    if (from_writing_.lasts()) {
      ++stats_.dropped_writes;
      continue;
    }
    lock.unlock();
    attempt(from_writing_, [&] { write(to, next); });
    lock.lock();
  }
}

// A reader may be stuck in a call that has no timeout, such as one to a network's file system.
void SharedCache::keep_time() {
  for (std::unique_lock lock(mutex_);;) {
    to_time_.wait(lock, [this] { return stopping_ || !timed_.empty(); });
    if (stopping_) return;
    const Clock::time_point deadline = timed_.front().first;
    if (to_time_.wait_until(lock, deadline, [this] { return stopping_; })) return;
    const std::shared_ptr<Fetch> fetch = timed_.front().second.lock();
    timed_.pop_front();
    if (!fetch || fetch->done) continue;
    end(*fetch);
    std::erase(unread_, fetch);
    if (last_timely_read_ > fetch->asked) continue;  // The queue was long, and the store is well.
    lock.unlock();
    report_failure(from_reading_,
                   fmt::format("it gave no state within {} seconds", options_.timeout_seconds));
    lock.lock();
  }
}

std::pair<State, std::size_t> SharedCache::read(Link& from, const Fetch& fetch) {
  const std::vector<std::string> keys =
      entries_.keys(fetch.initial, fetch.scope, *fetch.prompt, fetch.lengths);
  const std::optional<std::size_t> index = from.store->find(keys);
  if (!index) return {};
  from.entry.resize(entries_.bytes() + 1);  // One byte more, to detect an entry that is too long.
  const std::optional<std::string_view> entry = from.store->get(keys[*index], from.entry);
  std::optional<State> state = entries_.decode(keys[*index], entry.value_or(""));
  if (state) return {std::move(*state), fetch.lengths[*index]};

  from.store->erase(keys[*index]);  // Otherwise no intact entry would ever replace it.
  const std::lock_guard lock(mutex_);
  if (entry) ++stats_.damaged;
  return {};
}

void SharedCache::write(Link& to, const Write& write) {
  const std::size_t length = write.tokens.size();
  const std::vector<std::string> key =
      entries_.keys(write.initial, write.scope, write.tokens, {&length, 1});
  if (to.store->find(key)) return;
  const std::span<const float> state = write.state();
  if (!all_finite(state)) return;
  entries_.encode(key.front(), state, to.entry);
  to.store->put(key.front(), to.entry);
  const std::lock_guard lock(mutex_);
  ++stats_.writes;
}

void SharedCache::attempt(Rest& rest, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    report_failure(rest, error.what());
  }
}

void SharedCache::report_failure(Rest& rest, std::string_view cause) {
  {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    ++stats_.failures;
    rest.until = now + kRest;
    if (!options_.notify || (last_remark_ && now < *last_remark_ + kBetweenRemarks)) return;
    last_remark_ = now;
  }
  options_.notify(fmt::format("The shared cache at {} failed, and requests go on without it: {}.",
                              store::to_string(address_), cause));
}

}  // namespace godwit
