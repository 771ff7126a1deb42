#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/shared_entries.hpp"
#include "engine/task.hpp"
#include "godwit/engine.hpp"
#include "runtime/runtime.hpp"
#include "store/store.hpp"

namespace godwit {

/// A look for the longest part of a prompt that the store has. Until it is done, the rest belongs
/// to the SharedCache.
struct Fetch {
  std::shared_ptr<const Tokens> prompt;
  std::optional<ModelState> initial;
  std::vector<std::size_t> lengths;  ///< Those that are tried, the longest first.
  Clock::time_point asked, deadline;

  std::size_t length = 0;  ///< What `state` has read; 0 if none came.
  State state;
  std::atomic<bool> done = false;
};

/// The tier of the state cache that other processes share. The scheduler's thread calls it, and
/// threads of its own wait for the store. Nothing that the store does fails a request.
class SharedCache {
 public:
  /// Throws InvalidArgument for options or a model that it cannot work with.
  SharedCache(const SharedCacheOptions& options, const LoadedModel& model,
              std::shared_ptr<Doorbell> scheduler);
  SharedCache(const SharedCache&) = delete;
  SharedCache& operator=(const SharedCache&) = delete;
  /// Finishes the writes, unless the store is failing.
  ~SharedCache();

  /// Fewer are read sooner than a state is moved.
  [[nodiscard]] std::size_t least_tokens() const { return least_tokens_; }

  /// Looks for a state that has read from `shortest` to `longest` tokens of the prompt, and rings
  /// when that is done, in time for the timeout. Null if the store is being left alone.
  std::shared_ptr<Fetch> fetch(const Task& task, std::size_t shortest, std::size_t longest);

  /// Starts to copy a slot that has read the tokens, unless the store is behind or failing.
  void offer(const Order& order, std::span<const TokenId> tokens, Runtime& runtime, int slot);
  /// Offers wait for one of these, which say whether the steps before them have succeeded.
  void confirm();
  void withdraw() { offers_.clear(); }

  void add_to(EngineStats& stats) const;

 private:
  struct Write {
    Tokens tokens;
    std::optional<ModelState> initial;
    LaterState state;
  };
  /// A thread's own. Fresh memory for each entry would cost more than moving it.
  struct Link {
    std::unique_ptr<store::Store> store;
    std::string entry;
  };
  /// After a failure, the store is left alone for a while.
  struct Rest {
    Clock::time_point until;

    [[nodiscard]] bool lasts() const { return Clock::now() < until; }
  };

  [[nodiscard]] std::unique_ptr<store::Store> open() const;
  void stop();

  // Each is the life of a thread.
  void keep_reading();
  void keep_writing();
  void keep_time();

  /// Gives the state and its length.
  std::pair<State, std::size_t> read(Link& from, const Fetch& fetch);
  void write(Link& to, const Write& write);
  /// Reports what `action` throws.
  void attempt(Rest& rest, const std::function<void()>& action);
  void report_failure(Rest& rest, std::string_view cause);
  /// The caller holds the lock.
  void end(Fetch& fetch);

  const SharedCacheOptions options_;
  const store::Address address_;
  SharedEntries entries_;
  const std::size_t least_tokens_;
  const std::shared_ptr<Doorbell> scheduler_;
  std::vector<Write> offers_;

  mutable std::mutex mutex_;
  std::condition_variable to_read_, to_write_, to_time_;
  std::deque<std::shared_ptr<Fetch>> unread_;
  std::deque<std::pair<Clock::time_point, std::weak_ptr<Fetch>>> timed_;
  std::deque<Write> unwritten_;
  SharedCacheStats stats_;
  Rest from_reading_, from_writing_;  ///< A store that is full can still be read.
  Clock::time_point last_timely_read_;
  std::optional<Clock::time_point> last_remark_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace godwit
