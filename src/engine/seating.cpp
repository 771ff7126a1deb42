#include "engine/seating.hpp"

#include <utility>

#include "engine/snapshot_plan.hpp"

namespace godwit {
namespace {

/// A fork costs its leader one more step, so it must save this many tokens.
constexpr std::size_t kWorthACut = 16;

/// What follows a shortcut is kept apart, since that may have been made with other settings.
std::uint64_t origin_id(const Order& order) {
  const std::optional<ModelState>& origin = order.shortcut ? order.shortcut : order.initial;
  // The same state may also be another request's initial one.
  return origin ? 2 * origin->data().id + (order.shortcut ? 1 : 0) : 0;
}

/// A shortcut may have been made with other settings, so nothing that follows one is shared.
bool is_shareable(const Order& order) { return order.use_cache && !order.shortcut; }

struct Fork {
  std::shared_ptr<Track> leader;
  std::size_t position = 0;
};

bool share_a_cache(const Order& one, const Order& other) {
  return one.use_cache && other.use_cache && origin_id(one) == origin_id(other);
}

/// The furthest position that `other` has yet to pass and that `track` could start from, or 0.
std::size_t fork_position(const Track& track, const Track& other) {
  const bool may_share =
      &track.task() == &other.task() || share_a_cache(track.order(), other.order());
  // One that has begun its answer may be paused.
  if (!may_share || other.over() || other.drawn() > 0) return 0;
  const std::span wanted = track.tokens().first(track.skippable());
  std::size_t shared = std::ranges::mismatch(wanted, other.tokens()).in1 - wanted.begin();
  if (shared > 0 && shared == track.tokens().size() && track.needs_logits()) {
    if (shared != other.tokens().size() || !other.needs_logits()) --shared;
  }
  if (shared < other.seat.position) return 0;
  if (shared == wanted.size()) return shared;

  const auto later = other.seat.cuts.upper_bound(shared);
  const std::size_t cut = later == other.seat.cuts.begin() ? 0 : *std::prev(later);
  return cut >= other.seat.position && cut > 0 && shared - cut < kWorthACut ? cut : shared;
}

Fork find_fork(const Track& track, std::span<const std::shared_ptr<Track>> older,
               std::size_t start) {
  Fork best{nullptr, start};
  for (const std::shared_ptr<Track>& other : older) {
    const bool sibling = &track.task() == &other->task();
    const std::size_t least = std::max(best.position + 1, sibling ? 0 : start + kWorthACut);
    // One token rules out most, without a walk along a long prefix that all of them share.
    if (least > std::min(track.skippable(), other->tokens().size()) ||
        track.tokens()[least - 1] != other->tokens()[least - 1])
      continue;
    if (const std::size_t position = fork_position(track, *other); position >= least)
      best = {other, position};
  }
  return best;
}

/// The longest prefix that the track's prompt has in common with another request's. `cached` is
/// that among the cache's keys, which lack the prompts that are still being read.
std::size_t common_prefix(const Track& track, std::span<const std::shared_ptr<Track>> older,
                          std::size_t cached) {
  const Tokens& prompt = track.task().prompt();
  std::size_t common = std::min(cached, prompt.size());
  for (const std::shared_ptr<Track>& other : older) {
    const Tokens& theirs = other->task().prompt();
    if (&theirs == &prompt || common >= std::min(prompt.size(), theirs.size()) ||
        prompt[common] != theirs[common] || !share_a_cache(track.order(), other->order()))
      continue;
    common =
        std::max<std::size_t>(common, std::ranges::mismatch(prompt, theirs).in1 - prompt.begin());
  }
  return common;
}

}  // namespace

bool Seating::awaits_fetch(Task& task) {
  if (shared_ == nullptr) return false;
  if (!task.fetch) {
    task.fetch = nullptr;
    const Tokens& prompt = task.prompt();
    if (!is_shareable(task.order) || task.order.score_prompt) return false;
    const std::size_t here = cache_.find({origin_id(task.order), prompt}, true).length;
    // A shared state has no logits, so the last token is always read.
    if (const std::size_t shortest = here + shared_->least_tokens(); shortest < prompt.size())
      task.fetch = shared_->fetch(task, shortest, prompt.size() - 1);
  }
  return *task.fetch && !(*task.fetch)->done;
}

bool Seating::update(const Tracks& tracks) {
  bool changed = false;
  for (std::size_t i = 0; i < tracks.size(); ++i) {
    Track& track = *tracks[i];
    const Seat& seat = track.seat;
    if (track.over()) continue;
    const bool misled = seat.leader && (seat.leader->over() || seat.leader->seat.slot < 0 ||
                                        seat.leader->seat.position > seat.position ||
                                        !seat.leader->seat.cuts.contains(seat.position));
    track.task().guard([&] {
      if (!seat.placed || misled) {
        changed = true;
        place(track, std::span(tracks).first(i));
      }
      if (seat.leader && !seat.leader->seat.leader && seat.leader->seat.position == seat.position) {
        changed = true;
        fork(track);
      }
    });
  }
  return changed;
}

void Seating::place(Track& track, std::span<const std::shared_ptr<Track>> older) {
  const Order& order = track.order();
  Seat& seat = track.seat;
  seat = {.slot = seat.slot};
  const std::size_t skippable = track.skippable();
  const bool needs_logits = track.needs_logits() && skippable == track.tokens().size();
  const StateCache::Match match =
      order.use_cache
          ? cache_.find({origin_id(track.order()), track.tokens().first(skippable)}, needs_logits)
          : StateCache::Match{};

  std::size_t shortcut = order.shortcut ? order.shortcut->tokens().size() : 0;
  if (shortcut > skippable ||
      (shortcut > 0 && shortcut == skippable && needs_logits && !order.shortcut->data().logits))
    shortcut = 0;

  // Further answers take it from the first, or from the cache.
  const std::shared_ptr<Fetch> fetch = std::exchange(track.task().fetch, nullptr).value_or(nullptr);
  const std::size_t fetched = fetch ? fetch->length : 0;

  const Fork fork = find_fork(track, older, std::max({match.length, shortcut, fetched}));
  seat.position = fork.position;
  if (fork.leader) {
    seat.leader = fork.leader;
    fork.leader->seat.cuts.insert(fork.position);
  } else if (fetched > match.length) {
    load(track, *fetch);
  } else if (match.slot >= 0 && match.length >= shortcut) {
    runtime_.copy(match.slot, seat.slot);
    seat.logits = match.logits;
  } else {
    load(track, shortcut > 0 ? order.shortcut : order.initial);
  }
  if (!seat.leader) count_skipped(track);

  if (order.use_cache && (cache_.enabled() || shared_ != nullptr)) {
    const Tokens& prompt = track.task().prompt();
    seat.common = common_prefix(track, older, match.known);
    seat.cuts =
        plan_snapshots({prompt, order.boundaries, seat.position, seat.common}, track.tokenizer());
    seat.cuts.insert(seat.position);
    if (order.candidates.empty()) seat.cuts.insert(prompt.size());
  }
  seat.cuts.insert(skippable);
  seat.placed = true;
}

void Seating::load(Track& track, const std::optional<ModelState>& state) {
  if (!state) return runtime_.init(track.seat.slot);
  runtime_.load(track.seat.slot, state->values());
  if (const KeptLogits& logits = state->data().logits)
    track.seat.logits = std::make_shared<std::vector<float>>(*logits);
  remember(track);  // The next request need not upload it.
}

void Seating::load(Track& track, const Fetch& fetched) {
  runtime_.load(track.seat.slot, fetched.state);
  track.seat.offered = fetched.length;
  remember(track);
}

void Seating::fork(Track& track) {
  runtime_.copy(track.seat.leader->seat.slot, track.seat.slot);
  track.seat.logits = track.seat.leader->seat.logits;
  track.seat.offered = track.seat.leader->seat.offered;
  track.seat.leader = nullptr;
  count_skipped(track);
}

void Seating::count_skipped(Track& track) {
  if (track.answer() > 0 || track.drawn() > 0) return;
  const std::size_t skipped = std::min(track.seat.position, track.task().prompt().size());
  track.task().count_cached(skipped);
  skipped_tokens_ += static_cast<std::int64_t>(skipped);
}

void Seating::remember(Track& track) {
  const Order& order = track.order();
  if (!order.use_cache) return;
  Seat& seat = track.seat;
  const std::span read = track.tokens().first(seat.position);
  // What other prompts begin with must outlast the snapshots that serve only this one.
  cache_.touch({origin_id(order), read.first(std::min(seat.common, read.size()))});
  cache_.store({origin_id(order), read}, seat.slot, seat.logits);
  if (shared_ == nullptr || !is_shareable(order) || seat.position == seat.offered) return;
  // The guesses just before a common prefix's end do not stand in for it.
  const std::size_t last = seat.position == seat.common ? 0 : seat.offered;
  if (seat.position < last + shared_->least_tokens()) return;
  seat.offered = seat.position;
  shared_->offer(order, read, runtime_, seat.slot);
}

}  // namespace godwit
