#include "engine/roster.hpp"

namespace godwit {
namespace {

/// Whether another prompt could begin with what the slot has read.
bool worth_remembering(const Track& track) {
  const Seat& seat = track.seat;
  if (!seat.placed || seat.leader || seat.position == 0 || track.task().failed()) return false;
  if (seat.position <= track.task().prompt().size()) return true;
  return track.order().candidates.empty() &&
         track.tokens()[seat.position - 1] != track.order().end_of_text;
}

}  // namespace

Roster::Roster(const LanguageModel& language, int slots, Seating& seating, GuideWorkers& workers)
    : language_(language), seating_(seating), workers_(workers) {
  for (int slot = slots; slot-- > 0;) free_.push_back(slot);
}

int Roster::queued() const {
  std::set<const Task*> others;
  for (const std::shared_ptr<Track>& track : benched_) {
    if (!track->task().queued()) others.insert(&track->task());
  }
  return static_cast<int>(waiting_.size() + others.size());
}

void Roster::unseat(Track& track) {
  if (worth_remembering(track)) track.task().guard([&] { seating_.remember(track); });
  free_.push_back(track.seat.slot);
  track.seat = {};
}

bool Roster::find_slot(std::size_t reserved) {
  if (free_.size() > reserved) return true;
  const auto idle = std::ranges::find_if(
      running_, [](const auto& track) { return track->paused() && track->unrecorded == 0; });
  if (idle == running_.end()) return false;
  unseat(**idle);
  benched_.push_back(std::move(*idle));
  running_.erase(idle);
  return true;
}

void Roster::seat(std::shared_ptr<Track> track) {
  track->seat.slot = free_.back();
  free_.pop_back();
  running_.push_back(std::move(track));
}

void Roster::update() {
  const auto over = [](const auto& track) { return track->over(); };
  for (const std::shared_ptr<Track>& track : running_) {
    if (track->over()) unseat(*track);
  }
  // One that failed in that loop keeps its slot until the next.
  std::erase_if(running_, [](const auto& track) { return track->seat.slot < 0; });
  std::erase_if(benched_, over);
  std::erase_if(waiting_, [](const auto& task) { return !task->queued(); });

  for (std::size_t i = 0; i < benched_.size();) {
    if (benched_[i]->paused()) {
      ++i;
      continue;
    }
    if (!find_slot()) return;
    seat(std::move(benched_[i]));
    benched_.erase(benched_.begin() + static_cast<std::ptrdiff_t>(i));
  }
  // A request that waits for a state keeps a slot free, which bounds the states in memory.
  std::size_t fetching = 0;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const std::shared_ptr<Task> task = *next;
    if (task->channel->full()) {
      ++next;
      continue;
    }
    if (!find_slot(fetching)) return;
    bool waits = false;
    task->guard([&] {
      waits = seating_.awaits_fetch(*task);
      if (!waits) seat(std::make_shared<Track>(task, language_, workers_));
    });
    if (waits) {
      ++fetching;
      ++next;
    } else if (!task->queued()) {
      next = waiting_.erase(next);
    }
  }
}

}  // namespace godwit
