#include "engine/admission_queue.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace godwit {
namespace {

/// A new call waits about this many steps for a slot, if every other call has at most one.
constexpr int kTurnBeforeNewCall = 4;

/// Whether a later prompt could begin with the tokens that the slot has processed.
bool is_worth_a_snapshot(const Sequence& sequence) {
  const SlotState& slot = sequence.slot;
  if (!slot.loaded || slot.leader || slot.position == 0 || sequence.group().failed()) return false;
  if (sequence.request().embedding) return false;  // Nobody goes on from an embedded text.
  if (slot.position <= sequence.group().prompt().size()) return true;
  return sequence.request().candidates.empty() &&
         sequence.tokens()[slot.position - 1] != sequence.request().end_of_text;
}

/// Whether its slot holds work that would otherwise have to be done again.
bool has_progress(const Sequence& sequence) {
  const SlotState& slot = sequence.slot;
  return slot.loaded && !slot.leader && (slot.position > 0 || sequence.steps_in_flight > 0);
}

bool is_ready(const std::shared_ptr<Sequence>& sequence) {
  return !sequence->paused() && !sequence->finished();
}

bool may_start(const std::shared_ptr<SequenceGroup>& group) {
  const std::shared_ptr<Fetch> fetch = group->fetch.value_or(nullptr);
  return group->queued() && !group->channel->full() && (!fetch || fetch->done);
}

}  // namespace

AdmissionQueue::AdmissionQueue(const LanguageModel& language, const Sizing& sizing,
                               SlotMemory& memory, Parking& parking, PrefixReuse& reuse,
                               MatcherWorkers& workers)
    : language_(language),
      sizing_(sizing),
      memory_(memory),
      parking_(parking),
      reuse_(reuse),
      workers_(workers),
      occupants_(sizing.capacity.slots) {
  for (int slot = sizing.capacity.slots; slot-- > 0;)
    (slot > 0 && sizing.capacity.on_demand ? bare_ : free_).push_back(slot);
}

bool AdmissionQueue::grow(bool for_sequence) {
  if (bare_.empty()) return false;
  const int slot = bare_.back();
  if (!(for_sequence ? memory_.commit_for_sequence(slot) : memory_.commit_for_backup(slot)))
    return false;
  free_.insert(free_.begin(), slot);
  bare_.pop_back();
  return true;
}

std::vector<int> AdmissionQueue::vacate() {
  std::vector<int> vacated = free_;
  std::erase(vacated, 0);
  std::erase_if(free_, [](int slot) { return slot > 0; });
  bare_.insert(bare_.end(), vacated.begin(), vacated.end());
  std::ranges::sort(bare_, std::greater());
  return vacated;
}

int AdmissionQueue::queued() const {
  int count = 0;
  for (const auto& [key, call] : calls_) {
    count += static_cast<int>(call.waiting.size());
    const SequenceGroup* last = nullptr;
    for (const std::shared_ptr<Sequence>& sequence : call.preempted) {
      if (std::exchange(last, &sequence->group()) != &sequence->group() && !last->queued()) ++count;
    }
  }
  return count;
}

void AdmissionQueue::add(std::shared_ptr<SequenceGroup> group) {
  Tenant& tenant = tenants_[group->request.tenant];
  Call& call = calls_[{&tenant, group->request.call}];
  if (call.tenant == nullptr) {
    call.tenant = &tenant;
    call.waits_since = call.prefills_since = ++clock_;
    ++tenant.calls;
  }
  call.waiting.push_back(std::move(group));
}

void AdmissionQueue::update(std::int64_t step) {
  step_ = step;
  retire();
  seat_fetched();
  while (admit_one()) {
  }
  const bool guesses =
      sizing_.speculation.rows > 0 && running_.size() <= SpeculationSizing::kMostSequences;
  while (guesses && free_.size() < running_.size() && grow(false)) {
  }
}

void AdmissionQueue::retire() {
  for (const std::shared_ptr<Sequence>& sequence : running_) {
    sequence->slot.leaving = false;
    Occupant& occupant = occupants_[sequence->slot.index];
    if (occupant.prefilling && (sequence->finished() || sequence->generated() > 0)) {
      occupant.prefilling = false;
      occupant.call->prefills_since = ++clock_;
    }
    if (!sequence->finished()) continue;
    take_last_snapshot(*sequence);
    free_slot(sequence->slot.index);
    sequence->slot = {};
  }
  // A sequence that failed during that loop keeps its slot until the next update.
  std::erase_if(running_, [](const auto& sequence) { return sequence->slot.index < 0; });

  for (auto next = calls_.begin(); next != calls_.end();) {
    Call& call = next->second;
    for (const std::shared_ptr<Sequence>& sequence : call.preempted) {
      if (sequence->finished()) parking_.release(sequence->slot);
    }
    std::erase_if(call.preempted, [](const auto& sequence) { return sequence->finished(); });
    std::erase_if(call.waiting, [](const auto& group) { return !group->queued(); });
    const bool over = call.slots == 0 && call.preempted.empty() && call.waiting.empty();
    if (over) --call.tenant->calls;
    next = over ? calls_.erase(next) : std::next(next);
  }
  std::erase_if(tenants_, [](const auto& entry) { return entry.second.calls == 0; });
  std::size_t number = 0;
  for (auto& [name, tenant] : tenants_) tenant.number = number++;
}

void AdmissionQueue::seat_fetched() {
  for (int slot = 0; slot < std::ssize(occupants_); ++slot) {
    Occupant& occupant = occupants_[slot];
    if (!occupant.fetching) continue;
    if (occupant.fetching->queued() && reuse_.awaits_fetch(*occupant.fetching)) continue;
    const std::shared_ptr<SequenceGroup> group = std::exchange(occupant.fetching, nullptr);
    std::shared_ptr<Sequence> sequence;
    if (group->queued())
      group->guard([&] { sequence = std::make_shared<Sequence>(group, language_, workers_); });
    if (!group->queued()) std::erase(occupant.call->waiting, group);
    sequence ? seat(std::move(sequence), slot) : free_slot(slot);
  }
}

bool AdmissionQueue::admit_one() {
  std::vector<Claim> claims;
  std::vector<Call*> claimants;
  // Parked calls then resume before new ones start, or the reserve would never come back.
  const bool parking_is_short = parking_.used() > 0 && !turns().before_new_call;
  for (auto& [key, call] : calls_) {
    if (std::ranges::none_of(call.preempted, is_ready) &&
        std::ranges::none_of(call.waiting, may_start))
      continue;
    const bool brief = is_brief(call);
    const bool gives_way = parking_is_short && call.is_new && !brief;
    claims.push_back({{call.tenant->number, call.tenant->slots, call.slots},
                      call.waits_since + (gives_way ? clock_ : 0),
                      call.is_new,
                      brief});
    claimants.push_back(&call);
  }
  if (claims.empty()) return false;
  const std::ptrdiff_t taken = std::ssize(occupants_) - std::ssize(free_) - std::ssize(bare_);
  const bool full = taken == sizing_.max_batch || (taken > 0 && memory_.should_yield()) ||
                    (free_.empty() && !grow(true));
  const std::optional<std::size_t> chosen = full ? preempt_for(claims) : first_claim(claims);
  if (chosen) seat_next(*claimants[*chosen]);
  return chosen.has_value();
}

bool AdmissionQueue::is_brief(const Call& call) const {
  if (!call.is_new || call.waiting.size() != 1) return false;
  const SequenceGroup& group = *call.waiting.front();
  return std::ssize(group.prompt()) <= sizing_.budget.prefill &&
         std::int64_t{group.request.max_tokens} * group.request.answers <= sizing_.turn;
}

// New calls may not fill the parking. A reserve stays for the sequences that exceed their share,
// and for brief calls, which soon give their places back.
Turns AdmissionQueue::turns() const {
  const int room = parking_.room();
  const int reserve = std::min(sizing_.max_batch, (room + parking_.used()) / 2);
  Turns turns;
  if (room > reserve) turns.before_new_call = kTurnBeforeNewCall;
  if (room > 0) {
    turns.before_brief_call = kTurnBeforeNewCall;
    turns.before_parked_call = sizing_.turn;
  }
  return turns;
}

std::optional<std::size_t> AdmissionQueue::preempt_for(std::span<const Claim> claims) {
  const auto paused = std::ranges::find_if(running_, [](const auto& sequence) {
    return sequence->paused() && sequence->steps_in_flight == 0;
  });
  if (paused != running_.end() && preempt(paused - running_.begin(), true))
    return first_claim(claims);
  if (calls_.size() == 1) return std::nullopt;

  // A leader stays, or its followers would read what it has read.
  std::vector<bool> leads(occupants_.size());
  for (const std::shared_ptr<Sequence>& sequence : running_) {
    const std::shared_ptr<const Sequence>& leader = sequence->slot.leader;
    if (leader && leader->slot.index >= 0) leads[leader->slot.index] = true;
  }
  std::vector<Seat> seats;
  std::vector<std::size_t> indexes;
  for (std::size_t i = 0; i < running_.size(); ++i) {
    const int slot = running_[i]->slot.index;
    if (leads[slot]) continue;
    const Call& call = *occupants_[slot].call;
    seats.push_back(
        {{call.tenant->number, call.tenant->slots, call.slots}, step_ - occupants_[slot].since});
    indexes.push_back(i);
  }
  const std::optional<Preemption> choice = choose_preemption(claims, seats, turns());
  if (!choice || !preempt(indexes[choice->seat], choice->over_share)) return std::nullopt;
  return choice->claim;
}

bool AdmissionQueue::preempt(std::size_t index, bool may_drop) {
  const std::shared_ptr<Sequence> sequence = running_[index];
  const int slot = sequence->slot.index;
  if (!has_progress(*sequence)) {
    sequence->drop_state();
  } else if (!parking_.park(sequence->slot)) {
    if (!may_drop) return false;
    if (sequence->steps_in_flight > 0) {
      sequence->slot.leaving = true;
      return false;
    }
    take_last_snapshot(*sequence);
    sequence->drop_state();
  }
  sequence->slot.index = -1;
  running_.erase(running_.begin() + static_cast<std::ptrdiff_t>(index));
  Call& call = *occupants_[slot].call;
  free_slot(slot);
  call.waits_since = ++clock_;
  // An answer may wait for the prompt's scores from its request's first, so that resumes first.
  const auto order = [](const std::shared_ptr<Sequence>& one) {
    return std::pair(one->group().channel->id(), one->answer());
  };
  call.preempted.insert(std::ranges::upper_bound(call.preempted, order(sequence), {}, order),
                        sequence);
  ++preemptions_;
  return true;
}

void AdmissionQueue::seat_next(Call& call) {
  if (const auto parked = std::ranges::find_if(call.preempted, is_ready);
      parked != call.preempted.end()) {
    const std::shared_ptr<Sequence> sequence = std::move(*parked);
    call.preempted.erase(parked);
    seat(sequence, take_slot(call));
    sequence->group().guard([&] { parking_.restore(sequence->slot); });
    parking_.release(sequence->slot);
    return;
  }
  const auto next = std::ranges::find_if(call.waiting, may_start);
  if (next == call.waiting.end()) return;
  const std::shared_ptr<SequenceGroup>& group = *next;
  group->guard([&] {
    if (reuse_.awaits_fetch(*group)) {
      occupants_[take_slot(call)].fetching = group;
    } else {
      auto sequence = std::make_shared<Sequence>(group, language_, workers_);
      seat(std::move(sequence), take_slot(call));
    }
  });
  if (!group->queued()) call.waiting.erase(next);
}

void AdmissionQueue::seat(std::shared_ptr<Sequence> sequence, int slot) {
  occupants_[slot].since = step_;
  occupants_[slot].prefilling = sequence->generated() == 0;
  sequence->slot.index = slot;
  running_.push_back(std::move(sequence));
}

int AdmissionQueue::take_slot(Call& call) {
  const int slot = free_.back();
  free_.pop_back();
  occupants_[slot] = {.call = &call};
  ++call.slots;
  ++call.tenant->slots;
  call.is_new = false;
  call.waits_since = ++clock_;
  return slot;
}

void AdmissionQueue::free_slot(int slot) {
  Call& call = *std::exchange(occupants_[slot], {}).call;
  --call.slots;
  --call.tenant->slots;
  free_.push_back(slot);
}

void AdmissionQueue::take_last_snapshot(Sequence& sequence) {
  if (is_worth_a_snapshot(sequence))
    sequence.group().guard([&] { reuse_.take_snapshot(sequence); });
}

Sequences AdmissionQueue::in_prefill_order() {
  Sequences order = running_;
  if (calls_.size() == 1) return order;
  const auto prefills = [](const auto& sequence) { return sequence->demand(false).tokens > 1; };
  const auto call_of = [&](const auto& sequence) { return occupants_[sequence->slot.index].call; };
  const auto prompts = std::ranges::stable_partition(order, std::not_fn(prefills));
  std::ranges::stable_sort(prompts, {}, [&](const std::shared_ptr<Sequence>& sequence) {
    return std::pair(call_of(sequence)->tenant->prefilled_at, call_of(sequence)->prefills_since);
  });
  if (!prompts.empty()) call_of(prompts.front())->tenant->prefilled_at = ++clock_;
  return order;
}

void AdmissionQueue::drop_parked(const std::exception_ptr& failure) {
  for (auto& [key, call] : calls_) {
    for (const std::shared_ptr<Sequence>& sequence : call.preempted) {
      if (sequence->steps_in_flight > 0) sequence->group().fail(failure);
      parking_.release(sequence->slot);
      sequence->drop_state();
    }
  }
}

}  // namespace godwit
