#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/sequence_group.hpp"
#include "engine/shared_entries.hpp"
#include "godwit/engine.hpp"
#include "runtime/runtime.hpp"
#include "store/store.hpp"

namespace godwit {

/// A lookup of the longest prefix of a prompt that the store has. Until `done` is set, only the
/// SharedCache may touch the other fields.
struct Fetch {
  std::shared_ptr<const Tokens> prompt;
  std::optional<ModelState> initial;
  std::string scope;
  std::vector<std::size_t> lengths;  ///< Those that are tried, the longest first.
  Clock::time_point asked, deadline;

  std::size_t length = 0;  ///< How many tokens `state` covers; 0 on a miss.
  State state;
  std::atomic<bool> done = false;
};

/// The tier of the prefix cache that other processes share. The scheduler's thread calls it, and
/// its own threads wait for the store. No failure of the store fails a request.
class SharedCache {
 public:
  /// Throws InvalidArgument for options or a model that it cannot work with.
  SharedCache(const SharedCacheOptions& options, const LoadedModel& model,
              std::shared_ptr<Wakeup> scheduler);
  SharedCache(const SharedCache&) = delete;
  SharedCache& operator=(const SharedCache&) = delete;
  /// Finishes the writes, unless the store is failing.
  ~SharedCache();

  /// For fewer tokens, a prefill is quicker than a fetch.
  [[nodiscard]] std::size_t least_tokens() const { return least_tokens_; }

  /// Looks for a state that covers from `shortest` to `longest` tokens of the prompt, and wakes the
  /// scheduler when that is done or times out. Null while it backs off from a failing store.
  std::shared_ptr<Fetch> fetch(const SequenceGroup& group, std::size_t shortest,
                               std::size_t longest);

  /// Starts to copy a slot that has processed the tokens, unless the store is behind or failing.
  void offer(const PreparedRequest& request, std::span<const TokenId> tokens, Runtime& runtime,
             int slot);
  /// An offer is held until one of these says whether the steps before it succeeded.
  void confirm();
  void withdraw() { offers_.clear(); }

  void add_to(EngineStats& stats) const;

 private:
  struct Write {
    Tokens tokens;
    std::optional<ModelState> initial;
    std::string scope;
    LaterState state;
  };
  /// One thread's connection and buffer. Allocating for each entry would cost more than the
  /// transfer.
  struct Link {
    std::unique_ptr<store::Store> store;
    std::string entry;
  };
  /// Back-off: after a failure, the store is not used for a while.
  struct Rest {
    Clock::time_point until;

    [[nodiscard]] bool lasts() const { return Clock::now() < until; }
  };

  [[nodiscard]] std::unique_ptr<store::Store> open() const;
  void stop();

  // The loops of the threads.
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
  const std::shared_ptr<Wakeup> scheduler_;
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
