#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/scheduler.hpp"
#include "support/models.hpp"

namespace godwit::test {

std::shared_ptr<Device> one_cpu_thread();

reference::Tensors tiny_tensors(reference::Version version = reference::Version::V7);
/// That at fp32. Its 100 tokens spell letters, pairs of letters and a few signs.
LanguageModel tiny_language(std::vector<Hook> hooks = {},
                            std::shared_ptr<Device> device = one_cpu_thread(),
                            reference::Version version = reference::Version::V7);
/// The same, with the World vocabulary.
LanguageModel world_language(std::vector<Hook> hooks = {});
/// Adds a draft that agrees with tiny_tensors() on most tokens, but not on all.
LanguageModel with_tiny_draft(LanguageModel language);
/// Holds the answer to a regular expression.
std::shared_ptr<const Constraint> regex_of(const LanguageModel& language, std::string pattern);
inline constexpr int kTinyVocabulary = 100;

inline Tokens prompt_of(int length, std::uint64_t seed) {
  return random_tokens(length, kTinyVocabulary, seed);
}

struct RigOptions {
  int slots = 4;
  int chunk_size = 16;
  int device_snapshots = 0;
  int host_snapshots = 64;
  int max_queue = 4096;
  int buffered_events = 1024;
  std::optional<bool> look_ahead;  ///< By default, as the device would have it.
  SharedCacheOptions shared;
  int parked = 64;
  int parked_on_device = 0;  ///< Of those.
  int turn = 16;
  /// If set, it speculates as if twice the rows took so many times as long, and times no step.
  std::optional<double> speculates;
  bool times_steps = false;  ///< If so, that is only what it expects at first.
};

/// A scheduler, behind what an Engine puts before it.
class Rig {
 public:
  explicit Rig(const LanguageModel& language, const RigOptions& options = {});

  Generation submit(const Request& request);
  /// Throws if it fails.
  Result run(const Request& request);
  [[nodiscard]] EngineStats stats() const { return scheduler_.stats(); }

 private:
  Scheduler scheduler_;
};

/// What a request gives alone and cold.
Result run_alone(const LanguageModel& language, const Request& request);

/// Greedy, and not ended by the end of text.
Request greedy(Prompt prompt, int max_tokens);
Tokens ids_of(const Answer& answer);
Tokens operator+(Tokens first, const Tokens& second);

/// Holds back each step until the test lets it go.
class Gate {
 public:
  /// The gate must outlive the scheduler, and be open when that is destroyed.
  [[nodiscard]] Hook hook();
  /// Lets so many steps run, and returns when the next is being held.
  void pass(int steps);
  void open();
  /// Of each step so far, the one being held too: the slot of each row.
  [[nodiscard]] std::vector<std::vector<int>> steps();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t allowed_ = 0;
  std::vector<std::vector<int>> steps_;
};

/// Makes a model give these tokens, one for each row of logits, and then the end of text.
class Script {
 public:
  [[nodiscard]] Hook hook();
  void say(Tokens tokens) { left_ = {tokens.rbegin(), tokens.rend()}; }

 private:
  Tokens left_;
};

}  // namespace godwit::test
