#pragma once

#include <deque>

#include "engine/prefix_reuse.hpp"

namespace godwit {

/// Continuous batching: gives free slots to waiting requests, first come, first served.
class AdmissionQueue {
 public:
  AdmissionQueue(const LanguageModel& language, int slots, PrefixReuse& reuse,
                 MatcherWorkers& workers);

  /// In the order in which they got their slots.
  [[nodiscard]] const Sequences& running() const { return running_; }
  /// How many requests have a sequence that waits for a slot.
  [[nodiscard]] int queued() const;

  void add(std::shared_ptr<SequenceGroup> group) { waiting_.push_back(std::move(group)); }
  /// Frees the slots of finished sequences, and gives slots to those that wait.
  void update();

 private:
  void release_slot(Sequence& sequence);
  /// Whether a slot is free. If none is, it preempts a sequence that is paused for a slow reader.
  bool find_slot(std::size_t reserved = 0);
  void assign_slot(std::shared_ptr<Sequence> sequence);

  const LanguageModel& language_;
  PrefixReuse& reuse_;
  MatcherWorkers& workers_;
  std::vector<int> free_;
  Sequences running_;
  Sequences preempted_;
  std::deque<std::shared_ptr<SequenceGroup>> waiting_;
};

}  // namespace godwit
