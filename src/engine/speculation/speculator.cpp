#include "engine/speculation/speculator.hpp"

#include "engine/speculation/forced_text.hpp"
#include "engine/speculation/lookup.hpp"

namespace godwit {
namespace {

constexpr int kMostGuessesOfOne = 31;

double in_seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

CostPrior untimed(CostPrior prior) {
  prior.fixed_seconds = 1;
  return prior;
}

}  // namespace

Speculator::Speculator(const LanguageModel& language, const Sizing& sizing, MatcherWorkers& workers)
    : sizing_(sizing),
      workers_(workers),
      most_rows_(sizing.speculation.rows),
      costs_(sizing.speculation.costs),
      untimed_costs_(untimed(sizing.speculation.costs)) {
  if (const std::optional<DraftSizing>& draft = sizing.speculation.draft)
    draft_.emplace(*language.draft, *draft, costs_, stats_.draft_read_tokens);
}

Speculator::Member& Speculator::member_of(const std::shared_ptr<Sequence>& sequence) {
  const auto known = std::ranges::find(members_, sequence, &Member::sequence);
  return known != members_.end() ? *known : members_.emplace_back(Member{sequence});
}

Speculator::Plan Speculator::plan(const Sequences& running, int free_slots, bool needs_masks) try {
  const bool has_room =
      most_rows_ > 0 && free_slots > 0 && running.size() <= SpeculationSizing::kMostSequences;
  for (const std::shared_ptr<Sequence>& sequence : running) sequence->wants_forced_text = has_room;
  if (!has_room) return {};
  // A step with a prompt in it is bound by arithmetic already.
  if (std::ranges::any_of(running, [](const auto& one) { return one->prefills(); })) return {};

  Plan plan;
  std::vector<Decoder> decoders;
  for (const std::shared_ptr<Sequence>& sequence : running) {
    const std::size_t pending = sequence->demand(true).tokens;
    if (pending == 0) continue;
    if (pending > static_cast<std::size_t>(most_rows_)) return {};
    Member& member = *plan.members.emplace_back(&member_of(sequence));
    Decoder& decoder = decoders.emplace_back(
        Decoder{static_cast<int>(pending), {}, sequence->samples_row_by_row()});
    const int most = std::min(sequence->room_for_guesses(), kMostGuessesOfOne);
    if (most == 0 || (needs_masks && sequence->pending_matcher() != nullptr)) continue;
    if (member.sources.empty()) add_sources(member);
    for (const Source& source : member.sources)
      decoder.offers.push_back(source.proposer->offer(sequence->tokens(), most));
  }
  const int rows = running.size() > 1 ? sizing_.budget.prefill_beside_decode : most_rows_;
  plan.guesses = plan_guesses(decoders, must_repeat(running) ? untimed_costs_ : costs_,
                              {std::min(rows, most_rows_), free_slots});
  return plan;
} catch (const std::bad_alloc&) {
  // The look-up's index grows with each answer, and a step can do without it.
  reset();
  return {};
}

void Speculator::add_sources(Member& member) {
  const Sequence& sequence = *member.sequence;
  const std::size_t prompt = sequence.group().prompt().size();
  if (const IndexedText* prediction = sequence.request().prediction.get()) {
    member.sources.push_back(
        {std::make_unique<LookupProposer>(sequence.tokens(), prompt, prediction),
         &stats_.prediction});
  }
  if (sequence.request().constraint)
    member.sources.push_back({std::make_unique<ForcedTextProposer>(sequence), &stats_.grammar});
  member.sources.push_back(
      {std::make_unique<LookupProposer>(sequence.tokens(), prompt, nullptr), &stats_.lookup});
  if (draft_) member.sources.push_back({draft_->proposer_for(sequence), &stats_.draft});
}

bool Speculator::wants_tokens(const Sequences& running, std::span<const int> free_slots) {
  return !plan(running, static_cast<int>(free_slots.size()), false).guesses.empty();
}

// A GPU's rounding depends on the rows of a step. A seeded or greedy request that runs alone gives
// the same answer each time only if its steps are the same.
bool Speculator::must_repeat(const Sequences& running) const {
  const auto is_first_request = [&](const auto& one) {
    return &one->group() == &running[0]->group();
  };
  return most_rows_ > 0 && sizing_.look_ahead && !sizing_.speculation.costs.fixed_seconds &&
         !running.empty() && running.size() <= SpeculationSizing::kMostSequences &&
         running[0]->request().repeats && std::ranges::all_of(running, is_first_request);
}

Clock::duration Speculator::least_patience(const Sequences& running) const {
  constexpr std::chrono::milliseconds kLongerThanMasksTake(25);
  return must_repeat(running) ? kLongerThanMasksTake : Clock::duration{};
}

Clock::duration Speculator::patience(const Sequences& running, const Plan& plan,
                                     double share) const {
  if (must_repeat(running)) return least_patience(running);
  const double step = costs_.decode(static_cast<int>(plan.members.size())).value_or(0);
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(step * share));
}

bool Speculator::await_masks(const Plan& plan, Clock::duration wait) {
  constexpr std::chrono::microseconds kShortestWait(50);
  const Clock::time_point deadline = Clock::now() + wait;
  bool any = false;
  for (Member* member : plan.members) {
    Sequence& sequence = *member->sequence;
    if (sequence.pending_matcher() == nullptr) continue;
    any = true;
    if (sequence.rests()) continue;
    if (wait >= kShortestWait) workers_.wait(*sequence.pending_matcher(), deadline);
    sequence.group().guard([&] { sequence.poll(); });
    if (sequence.pending_matcher() != nullptr && !plan.guesses.empty())
      sequence.rest_from_guessing();
  }
  return any;
}

std::vector<Verifier> Speculator::propose(const Sequences& running,
                                          std::span<const int> free_slots) try {
  const auto backups = static_cast<int>(free_slots.size());
  Plan chosen = plan(running, backups, false);
  // A plain step computes masks beside its forward pass. So unless guesses are in sight, the wait
  // is short, and only serves to find the text that a grammar forces.
  const double share = chosen.guesses.empty() ? 1.0 / 64 : 1.0 / 4;
  if (await_masks(chosen, patience(running, chosen, share))) chosen = plan(running, backups, true);

  for (std::size_t i = 0; i < chosen.guesses.size(); ++i) {
    const GuessPlan& own = chosen.guesses[i];
    if (own.guesses > 0) chosen.members[i]->sources[own.offer].proposer->prepare(own.guesses);
  }
  std::vector<Verifier> verifiers;
  for (std::size_t i = 0; i < chosen.guesses.size(); ++i) {
    const GuessPlan& own = chosen.guesses[i];
    if (own.guesses == 0) continue;
    const Source& source = chosen.members[i]->sources[own.offer];
    const Tokens guesses = source.proposer->propose(own.guesses);
    if (guesses.empty()) continue;
    // The slot that was freed last is the likeliest to have its memory.
    const int backup = free_slots[free_slots.size() - 1 - verifiers.size()];
    verifiers.emplace_back(
        chosen.members[i]->sequence, guesses,
        Verifier::Settings{backup, own.advances_backup, patience(running, chosen, 1)},
        *source.stats);
  }
  return verifiers;
} catch (const NoRoomForStep&) {
  // Only the draft runs steps here. The answers do not need it, so it makes way.
  reset();
  draft_.reset();
  return {};
}

void Speculator::learn(const StepReport& step, Clock::duration time) {
  if (step.refused_rows > 0) most_rows_ = std::min(most_rows_, step.refused_rows / 2);
  if (step.verifies) ++stats_.steps;
  if (most_rows_ == 0 || step.prepared_job) return;
  if (step.rounds > 0) costs_.add_round(in_seconds(step.round_time) / step.rounds);
  if (step.verifies) {
    costs_.add_verify(step.single_rows, step.other_rows, in_seconds(time - step.round_time));
  } else if (step.other_rows == 0 && step.single_rows > 0) {
    costs_.add_decode(step.single_rows, in_seconds(time));
  }
}

void Speculator::retire() {
  std::erase_if(members_, [](const Member& member) {
    if (member.sequence->slot.index >= 0) return false;
    for (const Source& source : member.sources) source.proposer->leave();
    return true;
  });
}

void Speculator::reset() {
  members_.clear();
  if (draft_) draft_->reset();
}

}  // namespace godwit
