#include "browser/reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.hpp"
#include "engine/snapshot_plan.hpp"

namespace godwit::browser {
namespace {

constexpr int kSlot = 0;
constexpr int kSnapshots = 6;

}  // namespace

Reader::Reader(LanguageModel language, int chunk_size)
    : language_(std::move(language)),
      runtime_(language_.model, {.slots = 1, .chunk_size = chunk_size, .spare_slots = kSnapshots}),
      cache_({kSlot + 1, kSnapshots, std::numeric_limits<std::uint64_t>::max()}, {}, 0,
             [this](int from, int to) { runtime_.copy(from, to); }) {}

void Reader::append(std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) check_token(runtime_.program(), token);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void Reader::rewind() {
  start_ ? runtime_.load(kSlot, start_->values()) : runtime_.init(kSlot);
  logits_ = start_ ? start_->data().logits : nullptr;
  tokens_.clear();
  cuts_.clear();
  read_ = 0;
}

void Reader::reset(std::optional<ModelState> start) {
  start_ = std::move(start);
  cache_.clear();
  rewind();
}

std::size_t Reader::restart(const PreparedRequest& request) {
  rewind();
  append(request.prompt);
  // These snapshots have no logits, so the last token is always prefilled.
  const PrefixCache::Match match =
      cache_.find({.tokens = std::span(tokens_).first(tokens_.size() - 1)}, false);
  if (match.slot >= 0) runtime_.copy(match.slot, kSlot);
  read_ = match.length;
  cuts_ = plan_snapshots({tokens_, request.boundaries, read_, match.known}, *language_.tokenizer);
  return read_;
}

int Reader::next_length() const {
  const auto cut = cuts_.upper_bound(read_);
  const std::size_t end = cut != cuts_.end() ? *cut : tokens_.size();
  return static_cast<int>(std::min<std::size_t>(end - read_, runtime_.capacity().chunk_size));
}

StepResult Reader::run(int length, int outputs, const Readout& readout) {
  const Run part{kSlot, std::span(tokens_).subspan(read_, length), outputs};
  const StepJobPool::Lease job = runtime_.begin({&part, length > 0 ? 1U : 0U});
  job->finish(readout);
  StepResult output = job->back();
  if (length == 0) return output;
  read_ += length;
  logits_ = nullptr;
  if (cuts_.contains(read_))
    cache_.store({.tokens = std::span(tokens_).first(read_)}, kSlot, nullptr);
  return output;
}

std::optional<TokenId> Reader::step(TokenSampler& sampler) {
  const int length = next_length();
  if (read_ + length < tokens_.size()) {
    run(length, 0, {});
    return std::nullopt;
  }
  Readout readout;
  sampler.add_sample(readout, 0, kSlot);
  if (length == 0) readout.supplied = {logits_};
  const StepResult output = run(length, std::min(length, 1), readout);
  if (output.tokens[0] == kNoToken) fail_on_overflow();
  sampler.accept(output.tokens[0], output.shares[0]);
  return output.tokens[0];
}

std::vector<float> Reader::read_all(std::size_t rows) {
  const std::size_t first = tokens_.size() - rows;
  std::vector<float> logits;
  while (has_unread()) {
    const int length = next_length();
    const std::size_t end = read_ + length;
    Readout readout;
    readout.score_rows.resize(end - std::clamp(first, read_, end));
    std::iota(readout.score_rows.begin(), readout.score_rows.end(), 0);
    if (!readout.score_rows.empty()) readout.scores = Scores::Logits;
    const StepResult output = run(length, static_cast<int>(readout.score_rows.size()), readout);
    logits.insert(logits.end(), output.scores.begin(), output.scores.end());
  }
  if (!std::ranges::all_of(logits, [](float logit) { return logit < INFINITY; }))
    fail_on_overflow();
  logits_ = std::make_shared<const std::vector<float>>(
      logits.end() - runtime_.program().vocabulary_size(), logits.end());
  return logits;
}

std::vector<float> Reader::feed(std::span<const TokenId> tokens, bool every_row) {
  if (tokens.empty())
    fail(ErrorCode::InvalidArgument, "there is nothing to feed. Give at least one token.");
  append(tokens);
  return read_all(every_row ? tokens.size() : 1);
}

ModelState Reader::state() {
  if (has_unread()) read_all(1);
  return ModelState(std::make_shared<const ModelState::Data>(
      ModelState::Data{runtime_.read(kSlot), language_.fingerprint, logits_}));
}

}  // namespace godwit::browser
