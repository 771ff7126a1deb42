#include "engine/speculation/draft.hpp"

#include <utility>

#include "engine/snapshot_plan.hpp"

namespace godwit {

/// The draft's view of one sequence.
class Draft::Follower final : public Proposer {
 public:
  Follower(Draft& draft, const Sequence& sequence)
      : draft_(draft), sequence_(sequence), scored_(sequence.tokens().size()) {}

  Offer offer(std::span<const TokenId> tokens, int most) override {
    score(tokens.size());
    if (slot < 0 && draft_.free_.empty()) return {};
    return {std::vector(std::min(most, DraftSizing::kMostGuesses), rate_.value()), true};
  }

  void prepare(int count) override {
    wanted = count;
    draft_.announced_.push_back(this);
  }

  Tokens propose(int /*count*/) override {
    if (!draft_.announced_.empty()) draft_.run();
    return {guesses.begin(), std::ranges::find(guesses, kNoToken)};
  }

  void leave() override {
    if (slot < 0) return;
    // An answer whose state is kept may have dropped tokens that the draft has read.
    if (!sequence_.request().keep_state) {
      rewind();
      take_snapshot();
    }
    draft_.free_.push_back(slot);
  }

  /// Reads up to `budget` of the tokens that it is behind by, and takes those from the budget.
  /// Returns whether so few are left that the first step of the guesses can read them.
  bool catch_up(int& budget) {
    slot < 0 ? start() : rewind();
    guesses.clear();
    if (slot < 0 || unread().empty()) return false;
    while (!cuts_.empty() || unread().size() > DraftSizing::kMostUnread) {
      if (budget == 0) return false;
      const std::size_t end = cuts_.empty() ? sequence_.tokens().size() - 1 : *cuts_.begin();
      const Run run{slot, unread().first(std::min<std::size_t>(end - position_, budget))};
      const StepJobPool::Lease job = draft_.runtime_.begin({&run, 1});
      job->finish({});
      job->back();
      budget -= static_cast<int>(run.tokens.size());
      advance(run.tokens.size());
      if (cuts_.erase(position_) > 0) take_snapshot();
    }
    return true;
  }

  [[nodiscard]] const Sequence& sequence() const { return sequence_; }
  [[nodiscard]] std::span<const TokenId> unread() const {
    return sequence_.tokens().subspan(position_);
  }
  void advance(std::size_t tokens) {
    position_ += tokens;
    draft_.read_tokens_ += static_cast<std::int64_t>(tokens);
  }
  /// The slot that keeps the state after so many of the guesses.
  [[nodiscard]] int checkpoint(std::size_t guesses_read) const {
    return draft_.runtime_.capacity().slots + slot * DraftSizing::kCheckpoints +
           static_cast<int>(guesses_read);
  }

  int slot = -1;
  int wanted = 0;
  /// They follow `position_`. The slot has read all but the last.
  Tokens guesses;

 private:
  [[nodiscard]] PrefixCache::Key key(std::size_t length) const {
    return {0, sequence_.tokens().first(length), sequence_.request().cache_scope};
  }
  [[nodiscard]] bool caches() const {
    return sequence_.request().use_cache && draft_.cache_.enabled();
  }
  [[nodiscard]] std::size_t right_guesses() const {
    return std::ranges::mismatch(guesses, unread()).in1 - guesses.begin();
  }

  void start() {
    if (draft_.free_.empty()) return;
    slot = draft_.free_.back();
    draft_.free_.pop_back();
    const PrefixCache::Match match =
        caches() ? draft_.cache_.find(key(sequence_.tokens().size() - 1), false)
                 : PrefixCache::Match{};
    match.slot >= 0 ? draft_.runtime_.copy(match.slot, slot) : draft_.runtime_.init(slot);
    position_ = match.length;
    const Tokens& prompt = sequence_.group().prompt();
    if (!caches() || position_ >= prompt.size()) return;
    cuts_ = plan_snapshots(
        {prompt, sequence_.request().boundaries, position_, std::min(match.known, prompt.size())},
        sequence_.tokenizer());
    cuts_.insert(prompt.size());
  }

  /// Returns the slot to its last right guess. The sequence's last token stays unread.
  void rewind() {
    if (guesses.empty()) return;
    const std::size_t read = guesses.size() - 1;
    const std::size_t kept =
        std::min({right_guesses(), read, std::max<std::size_t>(unread().size(), 1) - 1});
    if (kept < read) draft_.runtime_.copy(checkpoint(kept), slot);
    position_ += kept;
  }

  void take_snapshot() {
    if (caches() && position_ > 0) draft_.cache_.store(key(position_), slot, nullptr);
  }

  void score(std::size_t size) {
    // The evidence against a draft fades while it is not tried, so that it gets another chance.
    constexpr float kFadePerToken = 0.997F;
    const std::size_t right = right_guesses();
    const std::size_t tried_end = position_ + std::min(right + 1, guesses.size());
    for (; scored_ < size; ++scored_) {
      const bool tried = scored_ >= position_ && scored_ < tried_end;
      tried ? rate_.add(scored_ < position_ + right) : rate_.fade(kFadePerToken);
    }
  }

  Draft& draft_;
  const Sequence& sequence_;
  std::size_t position_ = 0;    ///< How many of the sequence's tokens the slot has read.
  std::set<std::size_t> cuts_;  ///< The later positions that get a snapshot.
  std::size_t scored_;
  AcceptanceRate rate_{0.7F};
};

Draft::Draft(const LoadedModel& model, const DraftSizing& sizing, StepCosts& costs,
             std::int64_t& read_tokens)
    : runtime_(model, sizing.capacity),
      cache_(
          {sizing.capacity.device_slots() - sizing.snapshots, sizing.snapshots, sizing.cache_bytes},
          {}, sizing.state_bytes, [this](int from, int to) { runtime_.copy(from, to); }),
      costs_(costs),
      read_tokens_(read_tokens) {
  reset();
}

std::unique_ptr<Proposer> Draft::proposer_for(const Sequence& sequence) {
  return std::make_unique<Follower>(*this, sequence);
}

void Draft::reset() {
  cache_.clear();
  announced_.clear();
  free_.clear();
  for (int slot = runtime_.capacity().slots; slot-- > 0;) free_.push_back(slot);
}

void Draft::run() {
  const Clock::time_point start = Clock::now();
  const int jobs = runtime_.prepared_jobs();
  // A long prompt is read over several steps, in which the large model decodes alone.
  int budget = runtime_.capacity().chunk_size;
  std::vector<Follower*> ready;
  for (Follower* follower : std::exchange(announced_, {})) {
    if (follower->catch_up(budget)) ready.push_back(follower);
  }
  if (ready.empty()) return;
  std::ranges::stable_partition(ready, [](Follower* one) { return one->unread().size() == 1; });
  guess(ready);
  if (budget == runtime_.capacity().chunk_size && jobs == runtime_.prepared_jobs()) {
    costs_.add_draft(std::chrono::duration<double>(Clock::now() - start).count() /
                     std::ranges::max(ready, {}, &Follower::wanted)->wanted);
  }
}

void Draft::guess(std::span<Follower* const> followers) {
  std::vector<StepJobPool::Lease> jobs;
  for (int step = 0;; ++step) {
    std::vector<Run> runs;
    readout_.clear();
    for (Follower* follower : followers) {
      if (step >= follower->wanted) continue;
      if (step > 0) runtime_.copy(follower->slot, follower->checkpoint(step - 1));
      follower->sequence().add_draft_sample(readout_, static_cast<int>(runs.size()), follower->slot,
                                            step);
      runs.push_back({follower->slot, follower->unread(), 1});
      follower->advance(follower->unread().size());
    }
    if (runs.empty()) break;
    jobs.push_back(runtime_.begin(runs));
    jobs.back()->finish(readout_);
  }
  for (int step = 0; step < std::ssize(jobs); ++step) {
    const StepResult result = jobs[step]->back();
    auto token = result.tokens.begin();
    for (Follower* follower : followers) {
      if (step < follower->wanted) follower->guesses.push_back(*token++);
    }
  }
}

}  // namespace godwit
