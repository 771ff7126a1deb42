#include "engine/prefix_reuse.hpp"

#include <utility>

#include "engine/snapshot_plan.hpp"

namespace godwit {
namespace {

/// A fork costs its leader one more step, so it must save this many tokens.
constexpr std::size_t kWorthACut = 16;

/// The cache key of the initial state. Snapshots that follow a shortcut are kept apart, since the
/// shortcut may have been made with other settings.
std::uint64_t origin_id(const PreparedRequest& request) {
  const std::optional<ModelState>& origin = request.shortcut ? request.shortcut : request.initial;
  // The same state may also be another request's initial one.
  return origin ? 2 * origin->data().id + (request.shortcut ? 1 : 0) : 0;
}

PrefixCache::Key cache_key(const PreparedRequest& request, std::span<const TokenId> tokens) {
  return {origin_id(request), tokens, request.cache_scope};
}

/// A shortcut may have been made with other settings, so nothing that follows one is shared.
bool is_shareable(const PreparedRequest& request) { return request.use_cache && !request.shortcut; }

struct Fork {
  std::shared_ptr<Sequence> leader;
  std::size_t position = 0;
};

bool share_a_cache(const PreparedRequest& one, const PreparedRequest& other) {
  return one.use_cache && other.use_cache && origin_id(one) == origin_id(other) &&
         one.cache_scope == other.cache_scope;
}

/// The last position at which `sequence` could fork from `other`, or 0 if `other` has passed it.
std::size_t fork_position(const Sequence& sequence, const Sequence& other) {
  const bool may_share =
      &sequence.group() == &other.group() || share_a_cache(sequence.request(), other.request());
  // A sequence that is generating may be paused, and would hold up its followers.
  if (!may_share || other.finished() || other.generated() > 0) return 0;
  const std::span wanted = sequence.tokens().first(sequence.reusable_tokens());
  std::size_t shared = std::ranges::mismatch(wanted, other.tokens()).in1 - wanted.begin();
  if (shared > 0 && shared == sequence.tokens().size() && sequence.needs_logits()) {
    if (shared != other.tokens().size() || !other.needs_logits()) --shared;
  }
  if (shared < other.slot.position) return 0;
  if (shared == wanted.size()) return shared;

  const auto later = other.slot.cuts.upper_bound(shared);
  const std::size_t cut = later == other.slot.cuts.begin() ? 0 : *std::prev(later);
  return cut >= other.slot.position && cut > 0 && shared - cut < kWorthACut ? cut : shared;
}

Fork find_fork(const Sequence& sequence, std::span<const std::shared_ptr<Sequence>> older,
               std::size_t start) {
  Fork best{nullptr, start};
  for (const std::shared_ptr<Sequence>& other : older) {
    const bool sibling = &sequence.group() == &other->group();
    const std::size_t least = std::max(best.position + 1, sibling ? 0 : start + kWorthACut);
    // Comparing one token rules out most of them, without a walk along a long common prefix.
    if (least > std::min(sequence.reusable_tokens(), other->tokens().size()) ||
        sequence.tokens()[least - 1] != other->tokens()[least - 1])
      continue;
    if (const std::size_t position = fork_position(sequence, *other); position >= least)
      best = {other, position};
  }
  return best;
}

/// The longest prefix that the prompt has in common with another request's. `cached` is the longest
/// among the cache's keys, which lack the prompts that are still in prefill.
std::size_t common_prefix(const Sequence& sequence,
                          std::span<const std::shared_ptr<Sequence>> older, std::size_t cached) {
  const Tokens& prompt = sequence.group().prompt();
  std::size_t common = std::min(cached, prompt.size());
  for (const std::shared_ptr<Sequence>& other : older) {
    const Tokens& theirs = other->group().prompt();
    if (&theirs == &prompt || common >= std::min(prompt.size(), theirs.size()) ||
        prompt[common] != theirs[common] || !share_a_cache(sequence.request(), other->request()))
      continue;
    common =
        std::max<std::size_t>(common, std::ranges::mismatch(prompt, theirs).in1 - prompt.begin());
  }
  return common;
}

}  // namespace

bool PrefixReuse::awaits_fetch(SequenceGroup& group) {
  if (shared_ == nullptr) return false;
  if (!group.fetch) {
    group.fetch = nullptr;
    const Tokens& prompt = group.prompt();
    if (!is_shareable(group.request) || group.request.score_prompt) return false;
    const std::size_t here = cache_.find(cache_key(group.request, prompt), true).length;
    // A shared state has no logits, so the last token is always read.
    const auto& plan = group.request.embedding;
    const std::size_t end = plan ? plan->reusable + 1 : prompt.size();
    if (const std::size_t shortest = here + shared_->least_tokens(); shortest < end)
      group.fetch = shared_->fetch(group, shortest, end - 1);
  }
  return *group.fetch && !(*group.fetch)->done;
}

bool PrefixReuse::update(const Sequences& sequences) {
  bool changed = false;
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    Sequence& sequence = *sequences[i];
    const SlotState& slot = sequence.slot;
    if (sequence.finished()) continue;
    const bool leader_lost =
        slot.leader && (slot.leader->finished() || slot.leader->slot.index < 0 ||
                        slot.leader->slot.position > slot.position ||
                        !slot.leader->slot.cuts.contains(slot.position));
    sequence.group().guard([&] {
      if (!slot.loaded || leader_lost) {
        changed = true;
        start(sequence, std::span(sequences).first(i));
      }
      if (slot.leader && !slot.leader->slot.leader && slot.leader->slot.position == slot.position) {
        changed = true;
        fork(sequence);
      }
    });
  }
  return changed;
}

void PrefixReuse::start(Sequence& sequence, std::span<const std::shared_ptr<Sequence>> older) {
  const PreparedRequest& request = sequence.request();
  SlotState& slot = sequence.slot;
  slot = {.index = slot.index};
  const std::size_t reusable_tokens = sequence.reusable_tokens();
  const bool needs_logits = sequence.needs_logits() && reusable_tokens == sequence.tokens().size();
  const PrefixCache::Match match =
      request.use_cache
          ? cache_.find(cache_key(request, sequence.tokens().first(reusable_tokens)), needs_logits)
          : PrefixCache::Match{};

  std::size_t shortcut = request.shortcut ? request.shortcut->tokens().size() : 0;
  if (shortcut > reusable_tokens || (shortcut > 0 && shortcut == reusable_tokens && needs_logits &&
                                     !request.shortcut->data().logits))
    shortcut = 0;

  // The group's other sequences fork from the first, or use the cache.
  const std::shared_ptr<Fetch> fetch =
      std::exchange(sequence.group().fetch, nullptr).value_or(nullptr);
  const std::size_t fetched = fetch ? fetch->length : 0;

  const Fork fork = find_fork(sequence, older, std::max({match.length, shortcut, fetched}));
  slot.position = fork.position;
  if (fork.leader) {
    slot.leader = fork.leader;
    fork.leader->slot.cuts.insert(fork.position);
  } else if (fetched > match.length) {
    load(sequence, *fetch);
  } else if (match.slot >= 0 && match.length >= shortcut) {
    runtime_.copy(match.slot, slot.index);
    slot.logits = match.logits;
  } else {
    load(sequence, shortcut > 0 ? request.shortcut : request.initial);
  }
  if (!slot.leader) count_cached(sequence);

  if (request.use_cache && (cache_.enabled() || shared_ != nullptr)) {
    const Tokens& prompt = sequence.group().prompt();
    slot.common = common_prefix(sequence, older, match.known);
    // Texts to embed come in bulk, and must not each cost a snapshot and a cut.
    const bool bulk = request.embedding.has_value();
    if (bulk && (slot.common < slot.position + 2 * kWorthACut || slot.common > reusable_tokens))
      slot.common = 0;
    slot.cuts = plan_snapshots({prompt, request.boundaries, slot.position, slot.common},
                               sequence.tokenizer());
    slot.cuts.insert(slot.position);
    if (request.candidates.empty() && !bulk) slot.cuts.insert(prompt.size());
  }
  if (!request.embedding) slot.cuts.insert(reusable_tokens);
  slot.loaded = true;
}

void PrefixReuse::load(Sequence& sequence, const std::optional<ModelState>& state) {
  if (!state) return runtime_.init(sequence.slot.index);
  runtime_.load(sequence.slot.index, state->values());
  if (const KeptLogits& logits = state->data().logits)
    sequence.slot.logits = std::make_shared<std::vector<float>>(*logits);
  take_snapshot(sequence);  // The next request need not upload it.
}

void PrefixReuse::load(Sequence& sequence, const Fetch& fetched) {
  runtime_.load(sequence.slot.index, fetched.state);
  sequence.slot.offered = fetched.length;
  take_snapshot(sequence);
}

void PrefixReuse::fork(Sequence& sequence) {
  runtime_.copy(sequence.slot.leader->slot.index, sequence.slot.index);
  sequence.slot.logits = sequence.slot.leader->slot.logits;
  sequence.slot.offered = sequence.slot.leader->slot.offered;
  sequence.slot.leader = nullptr;
  count_cached(sequence);
}

void PrefixReuse::count_cached(Sequence& sequence) {
  if (sequence.answer() > 0 || sequence.generated() > 0 || sequence.lost_state()) return;
  const std::size_t skipped = std::min(sequence.slot.position, sequence.group().prompt().size());
  sequence.group().count_cached(skipped);
  cached_tokens_ += static_cast<std::int64_t>(skipped);
}

void PrefixReuse::take_snapshot(Sequence& sequence) {
  const PreparedRequest& request = sequence.request();
  if (!request.use_cache) return;
  SlotState& slot = sequence.slot;
  const std::span read = sequence.tokens().first(slot.position);
  // The snapshot of the common prefix must outlast those that serve only this prompt.
  cache_.touch(cache_key(request, read.first(std::min(slot.common, read.size()))));
  cache_.store(cache_key(request, read), slot.index, slot.logits);
  if (shared_ == nullptr || !is_shareable(request) || slot.position == slot.offered) return;
  // The speculative snapshots just before a common prefix's end must not keep that one from being
  // shared.
  const std::size_t last = slot.position == slot.common ? 0 : slot.offered;
  if (slot.position < last + shared_->least_tokens()) return;
  slot.offered = slot.position;
  shared_->offer(request, read, runtime_, slot.index);
}

}  // namespace godwit
