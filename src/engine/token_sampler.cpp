#include "engine/token_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

namespace godwit {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Changes a probability by less than fp32 resolves.
constexpr float kNegligible = 1e-8F;

Random stream_of(std::uint64_t seed, int answer) {
  return Random(answer == 0 ? seed : Random(seed ^ Random(answer).next()).next());
}

}  // namespace

std::shared_ptr<const TokenAdjustments::Bias> TokenAdjustments::bias_of(const Sampling& sampling,
                                                                        const MinLength& length) {
  std::set<TokenId> banned;
  if (length.min_tokens > 0) banned.insert(length.end_tokens.begin(), length.end_tokens.end());
  std::map<TokenId, float> amounts = sampling.bias;
  for (const TokenId token : banned) amounts.try_emplace(token, 0);

  auto bias = std::make_shared<Bias>();
  bias->amounts.reserve(amounts.size());
  for (const auto& [token, amount] : amounts) {
    if (banned.contains(token)) bias->end_tokens.push_back(static_cast<int>(bias->amounts.size()));
    bias->amounts.push_back({token, amount});
  }
  return bias;
}

TokenAdjustments::TokenAdjustments(const Sampling& sampling, const MinLength& length)
    : presence_(sampling.penalties.presence),
      frequency_(sampling.penalties.frequency),
      decay_(sampling.penalties.decay),
      repetition_(sampling.penalties.repetition),
      window_size_(sampling.penalties.repetition_window),
      tokens_owed_(length.min_tokens),
      bias_(bias_of(sampling, length)) {
  if (presence_ == 0 && frequency_ == 0) return;
  // Under either rule, the history's presence penalties start undecayed.
  const std::vector<TokenId>& history = sampling.penalties.history;
  float gain = frequency_;
  for (std::size_t i = history.size(); i-- > 0;) {
    entry_of(history[i]).penalty += (first_appearance(history[i]) ? presence_ : 0) + gain;
    gain = std::abs(gain) < kNegligible ? 0 : gain * decay_.value_or(1);
  }
}

int TokenAdjustments::index_in_bias(TokenId token) const {
  const std::vector<Adjustment>& amounts = bias_->amounts;
  const auto found = std::ranges::lower_bound(amounts, token, {}, &Adjustment::token);
  const bool biased = found != amounts.end() && found->token == token;
  return biased ? static_cast<int>(found - amounts.begin()) : kUnlisted;
}

TokenAdjustments::Entry& TokenAdjustments::entry_of(TokenId token) {
  int& index = known_[token].entry;
  if (index == kUnlisted) {
    index = static_cast<int>(entries_.size());
    entries_.push_back({token, index_in_bias(token)});
  }
  return entries_[index];
}

void TokenAdjustments::drop_if_spent(int index) {
  Entry& entry = entries_[index];
  if (std::abs(entry.penalty) >= kNegligible || entry.repeats > 0) return;
  known_[entries_.back().token].entry = index;
  known_[entry.token].entry = kUnlisted;
  entry = entries_.back();
  entries_.pop_back();
}

void TokenAdjustments::count_repeat(TokenId token) {
  if (repetition_ == 1) return;
  ++entry_of(token).repeats;
  if (window_size_ == 0) return;
  window_.push_back(token);
  if (window_.size() <= window_size_) return;
  const int oldest = known_[window_.front()].entry;
  window_.pop_front();
  --entries_[oldest].repeats;
  drop_if_spent(oldest);
}

void TokenAdjustments::read_prompt(std::span<const TokenId> prompt) {
  if (window_size_ > 0) prompt = prompt.last(std::min(window_size_, prompt.size()));
  for (const TokenId token : prompt) count_repeat(token);
}

bool TokenAdjustments::first_appearance(TokenId token) {
  return !std::exchange(known_[token].appeared, true);
}

void TokenAdjustments::append_to(std::vector<Adjustment>& adjustments) const {
  const std::size_t first = adjustments.size();
  adjustments.insert(adjustments.end(), bias_->amounts.begin(), bias_->amounts.end());
  for (const Entry& entry : entries_) {
    Adjustment& adjustment = entry.biased == kUnlisted
                                 ? adjustments.emplace_back(Adjustment{entry.token})
                                 : adjustments[first + entry.biased];
    adjustment.amount -= entry.penalty;
    if (entry.repeats > 0) adjustment.repetition = repetition_;
  }
  if (tokens_owed_ == 0) return;
  for (const int index : bias_->end_tokens) adjustments[first + index].amount = -kInfinity;
}

bool TokenAdjustments::bans() const {
  const auto is_ban = [](const Adjustment& one) { return std::isinf(one.amount); };
  return tokens_owed_ > 0 || std::ranges::any_of(bias_->amounts, is_ban);
}

void TokenAdjustments::decay() {
  const float factor = decay_.value_or(1);
  for (auto i = static_cast<int>(entries_.size()) - 1; i >= 0; --i) {
    entries_[i].penalty *= factor;
    drop_if_spent(i);
  }
}

void TokenAdjustments::accept(TokenId token) {
  if (tokens_owed_ > 0) --tokens_owed_;
  count_repeat(token);
  if (presence_ == 0 && frequency_ == 0) return;
  if (decay_) decay();
  const float first = decay_ ? presence_ : presence_ + frequency_;
  entry_of(token).penalty += first_appearance(token) ? first : frequency_;
}

TokenSampler::TokenSampler(const Sampling& sampling, std::uint64_t seed, int answer,
                           const MinLength& length)
    : sampler_{.temperature = sampling.temperature,
               .top_p = std::min(sampling.top_p, sampling.typical_p),
               .top_k = sampling.top_k,
               .min_p = sampling.min_p,
               .most_surprise = sampling.mirostat ? 2 * sampling.mirostat->tau : kInfinity,
               .typical = sampling.typical_p < 1,
               .temperature_last = sampling.temperature_last},
      mirostat_(sampling.mirostat),
      adjustments_(sampling, length),
      random_(stream_of(seed, answer)) {}

TokenSampler::TokenSampler(TokenSampler unused, std::uint64_t seed, int answer)
    : TokenSampler(std::move(unused)) {
  random_ = stream_of(seed, answer);
}

void TokenSampler::add_sample(Readout& readout, int output, int slot) {
  preview_sample(readout, output, slot, 0);
  skip_sample();
}

void TokenSampler::preview_sample(Readout& readout, int output, int slot, int later) const {
  Sampler sampler = sampler_;
  for (Random random = random_; later-- >= 0;) sampler.uniform = random.uniform();
  const auto first = static_cast<std::int32_t>(readout.adjustments.size());
  adjustments_.append_to(readout.adjustments);
  readout.samples.push_back({output, slot, sampler, first,
                             static_cast<std::int32_t>(readout.adjustments.size()) - first});
}

void TokenSampler::accept(TokenId token, float share) {
  if (token == kNoToken) return;
  adjustments_.accept(token);
  if (!mirostat_) return;
  const float excess = -std::log2(share) - mirostat_->tau;
  sampler_.most_surprise =
      std::min(sampler_.most_surprise - mirostat_->rate * excess, 4 * mirostat_->tau);
}

}  // namespace godwit
