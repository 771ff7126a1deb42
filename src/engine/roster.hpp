#pragma once

#include <deque>

#include "engine/seating.hpp"

namespace godwit {

/// Who is in the batch, and who waits: first come, first served.
class Roster {
 public:
  Roster(const LanguageModel& language, int slots, Seating& seating, GuideWorkers& workers);

  /// In the order in which they got their slots.
  [[nodiscard]] const Tracks& running() const { return running_; }
  /// The requests with an answer that waits for a slot.
  [[nodiscard]] int queued() const;

  void add(std::shared_ptr<Task> task) { waiting_.push_back(std::move(task)); }
  /// Frees the slots of tracks that are over, and gives slots to those that wait.
  void update();

 private:
  void unseat(Track& track);
  /// A track that waits for its reader gives up its slot to one that can use it.
  bool find_slot(std::size_t reserved = 0);
  void seat(std::shared_ptr<Track> track);

  const LanguageModel& language_;
  Seating& seating_;
  GuideWorkers& workers_;
  std::vector<int> free_;
  Tracks running_;
  Tracks benched_;  ///< Those that gave up their slots.
  std::deque<std::shared_ptr<Task>> waiting_;
};

}  // namespace godwit
