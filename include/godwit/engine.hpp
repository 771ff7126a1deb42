#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "godwit/export.h"
#include "godwit/generation.hpp"
#include "godwit/model.hpp"
#include "godwit/request.hpp"

namespace godwit {

class StateRegistry;

/// A further tier of the prefix cache, which other processes share. See docs/scaling.md.
struct SharedCacheOptions {
  /// A folder, or redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]. Empty for none.
  std::string address;
  /// The budget for the states of all processes together.
  std::uint64_t bytes = std::uint64_t{16} << 30;
  /// The longest that a request waits for the store.
  double timeout_seconds = 0.5;
  /// The fewest prefill tokens that a fetch must save. 0 picks a number for the device.
  int least_tokens = 0;
  /// Called on an engine thread after a failure, at most once a minute. It must not throw.
  std::function<void(const std::string&)> notify;
};

/// Speculative decoding: one step verifies several guessed tokens. See docs/speculation.md.
enum class Speculation {
  Auto,  ///< Guesses where the measured acceptance and the cost of a step make that pay.
  Off,
};

/// A field that is 0 or unset is derived from the device and its free memory.
struct EngineOptions {
  static constexpr int kMostBatch = 1024;

  int max_batch = 0;     ///< The most sequences in a step.
  int max_queue = 4096;  ///< The requests that may be open at once, beyond max_batch.
  /// The prefix cache's budgets. On the CPU, both are host memory, and the first is 0 unless set.
  std::optional<std::uint64_t> device_cache_bytes, host_cache_bytes;
  int buffered_events = 1024;  ///< A request pauses while about this many events are unread.
  SharedCacheOptions shared_cache;
  /// The budget for the states of sequences that have yielded their slots.
  std::optional<std::uint64_t> parking_bytes;
  Speculation speculate = Speculation::Auto;
};

struct SharedCacheStats {
  std::int64_t hits = 0;
  std::int64_t misses = 0;  ///< For any reason.
  std::int64_t writes = 0;
  std::int64_t dropped_writes = 0;  ///< While the store was behind or failing.
  std::int64_t damaged = 0;         ///< Entries that failed validation.
  std::int64_t failures = 0;        ///< Errors and timeouts.
};

struct ProposerStats {
  std::int64_t proposed_tokens = 0;  ///< Its guesses that steps have verified.
  std::int64_t accepted_tokens = 0;
};

struct SpeculationStats {
  std::int64_t steps = 0;  ///< Those that verified guesses.
  ProposerStats lookup, prediction, grammar, draft;
  std::int64_t draft_read_tokens =
      0;  ///< The tokens that the draft model read, but for its guesses.

  /// Calls `visit(name, stats)` for each.
  template <class Visit>
  void for_each_proposer(const Visit& visit) const {
    visit("lookup", lookup);
    visit("prediction", prediction);
    visit("grammar", grammar);
    visit("draft", draft);
  }
};

struct EngineStats {
  int max_batch = 0;
  int chunk_size = 0;
  int queued = 0;   ///< Requests with a sequence that waits for room in the batch.
  int running = 0;  ///< Sequences in the batch.
  int parked = 0;   ///< Sequences that have yielded their slots, and whose states are kept.
  int max_parked = 0;

  int snapshots = 0;
  std::uint64_t device_cache_bytes = 0, device_cache_budget = 0;
  std::uint64_t host_cache_bytes = 0, host_cache_budget = 0;

  // Since the engine started.
  std::int64_t steps = 0;
  std::int64_t read_tokens = 0;    ///< Prompt tokens that were prefilled.
  std::int64_t cached_tokens = 0;  ///< Prompt tokens that came from the prefix cache.
  std::int64_t generated_tokens = 0;
  std::int64_t preemptions = 0;  ///< How often a sequence has yielded its slot.
  SharedCacheStats shared;
  SpeculationStats speculation;
};

/// Runs many requests on one model with continuous batching, on its own thread. Thread-safe.
class GODWIT_API Engine {
 public:
  explicit Engine(const Model& model, const EngineOptions& options = {});
  /// For Godwit's server, whose named states outlive an engine and are shared by its replicas.
  Engine(const Model& model, const EngineOptions& options, std::shared_ptr<StateRegistry> states);
  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  /// Cancels what is still running.
  ~Engine();

  [[nodiscard]] const Model& model() const;

  /// Checks and tokenises the request in the caller's thread, and queues it. Throws InvalidArgument
  /// for a bad one, NotFound for an unknown state id, and Busy if the queue is full.
  Generation submit(const Request& request);
  /// Submits the request once for each of the prompts, which replace its own and may not be chats.
  /// They hold one copy of the settings. `take` gets each Generation in turn, and may throw to
  /// stop.
  void submit_each(const Request& request, std::span<const Prompt> prompts,
                   const std::function<void(Generation)>& take);
  /// Submits and collects. Throws if the request fails.
  Result run(const Request& request);

  /// Makes a state available by id, replacing any with that id. Running requests keep the old
  /// state.
  void add_state(const std::string& id, const ModelState& state);
  /// Returns whether the id was known.
  bool remove_state(const std::string& id);
  /// Sets the state for requests that name none. If unset, they start from the model's initial
  /// state.
  void set_default_state(const std::optional<ModelState>& state);

  /// Never waits for the device.
  [[nodiscard]] EngineStats stats() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit
