#include "engine/admission_queue.hpp"

namespace godwit {
namespace {

/// Whether a later prompt could begin with the tokens that the slot has processed.
bool is_worth_a_snapshot(const Sequence& sequence) {
  const SlotState& slot = sequence.slot;
  if (!slot.loaded || slot.leader || slot.position == 0 || sequence.group().failed()) return false;
  if (slot.position <= sequence.group().prompt().size()) return true;
  return sequence.request().candidates.empty() &&
         sequence.tokens()[slot.position - 1] != sequence.request().end_of_text;
}

}  // namespace

AdmissionQueue::AdmissionQueue(const LanguageModel& language, int slots, PrefixReuse& reuse,
                               MatcherWorkers& workers)
    : language_(language), reuse_(reuse), workers_(workers) {
  for (int slot = slots; slot-- > 0;) free_.push_back(slot);
}

int AdmissionQueue::queued() const {
  std::set<const SequenceGroup*> others;
  for (const std::shared_ptr<Sequence>& sequence : preempted_) {
    if (!sequence->group().queued()) others.insert(&sequence->group());
  }
  return static_cast<int>(waiting_.size() + others.size());
}

void AdmissionQueue::release_slot(Sequence& sequence) {
  if (is_worth_a_snapshot(sequence))
    sequence.group().guard([&] { reuse_.take_snapshot(sequence); });
  free_.push_back(sequence.slot.index);
  sequence.slot = {};
}

bool AdmissionQueue::find_slot(std::size_t reserved) {
  if (free_.size() > reserved) return true;
  const auto idle = std::ranges::find_if(running_, [](const auto& sequence) {
    return sequence->paused() && sequence->steps_in_flight == 0;
  });
  if (idle == running_.end()) return false;
  release_slot(**idle);
  preempted_.push_back(std::move(*idle));
  running_.erase(idle);
  return true;
}

void AdmissionQueue::assign_slot(std::shared_ptr<Sequence> sequence) {
  sequence->slot.index = free_.back();
  free_.pop_back();
  running_.push_back(std::move(sequence));
}

void AdmissionQueue::update() {
  const auto finished = [](const auto& sequence) { return sequence->finished(); };
  for (const std::shared_ptr<Sequence>& sequence : running_) {
    if (sequence->finished()) release_slot(*sequence);
  }
  // A sequence that failed during that loop keeps its slot until the next update.
  std::erase_if(running_, [](const auto& sequence) { return sequence->slot.index < 0; });
  std::erase_if(preempted_, finished);
  std::erase_if(waiting_, [](const auto& group) { return !group->queued(); });

  for (std::size_t i = 0; i < preempted_.size();) {
    if (preempted_[i]->paused()) {
      ++i;
      continue;
    }
    if (!find_slot()) return;
    assign_slot(std::move(preempted_[i]));
    preempted_.erase(preempted_.begin() + static_cast<std::ptrdiff_t>(i));
  }
  // A request that waits for the shared cache reserves a slot, which bounds the states in memory.
  std::size_t fetching = 0;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const std::shared_ptr<SequenceGroup> group = *next;
    if (group->channel->full()) {
      ++next;
      continue;
    }
    if (!find_slot(fetching)) return;
    bool waits = false;
    group->guard([&] {
      waits = reuse_.awaits_fetch(*group);
      if (!waits) assign_slot(std::make_shared<Sequence>(group, language_, workers_));
    });
    if (waits) {
      ++fetching;
      ++next;
    } else if (!group->queued()) {
      next = waiting_.erase(next);
    }
  }
}

}  // namespace godwit
