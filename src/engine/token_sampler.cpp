#include "engine/token_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "base/error.hpp"

namespace godwit {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Far more than settles any draw, and too little for a sum to overflow.
constexpr float kMostPenalty = 1e6F;
/// Changes a probability by less than fp32 resolves.
constexpr float kNegligible = 1e-8F;

void check_setting(std::string_view field, float value, float least, float most) {
  if (value >= least && value <= most) return;
  fail(ErrorCode::InvalidArgument, "{} must be from {} to {}, but is {}", field, least, most,
       value);
}

void check_not_negative(std::string_view field, float value) {
  if (value >= 0 && value < kInfinity) return;
  fail(ErrorCode::InvalidArgument, "{} must be a finite number of 0 or more, but is {}", field,
       value);
}

void check_id(std::string_view field, TokenId token, int vocabulary) {
  if (token >= 0 && token < vocabulary) return;
  fail(ErrorCode::InvalidArgument, "{} names token {}, but the model has the ids 0 to {}", field,
       token, vocabulary - 1);
}

void check_apart(std::string_view field, std::string_view other, bool both) {
  if (both) fail(ErrorCode::InvalidArgument, "{} excludes {}. Set only one of them.", field, other);
}

void check_bias(const std::map<TokenId, float>& bias, int vocabulary) {
  int banned = 0;
  for (const auto& [token, amount] : bias) {
    check_id("bias", token, vocabulary);
    if (std::isnan(amount) || amount == kInfinity) {
      fail(ErrorCode::InvalidArgument,
           "bias must be finite, or -infinity to ban a token, but is {} for token {}", amount,
           token);
    }
    banned += static_cast<int>(amount == -kInfinity);
  }
  if (banned == vocabulary)
    fail(ErrorCode::InvalidArgument, "bias bans every token. Leave at least one.");
}

Random stream_of(std::uint64_t seed, int answer) {
  return Random(answer == 0 ? seed : Random(seed ^ Random(answer).next()).next());
}

}  // namespace

void check_sampling(const Sampling& sampling, int vocabulary) {
  const Penalties& penalties = sampling.penalties;
  check_setting("the presence penalty", penalties.presence, -kMostPenalty, kMostPenalty);
  check_setting("the frequency penalty", penalties.frequency, -kMostPenalty, kMostPenalty);
  check_setting("the penalty decay", penalties.decay.value_or(1), 0, 1);
  for (const TokenId token : penalties.history) check_id("the penalty history", token, vocabulary);
  check_bias(sampling.bias, vocabulary);

  check_not_negative("temperature", sampling.temperature);
  if (sampling.top_k < 0)
    fail(ErrorCode::InvalidArgument, "top_k must be 0 or more, but is {}", sampling.top_k);
  check_setting("top_p", sampling.top_p, 0, 1);
  check_setting("typical_p", sampling.typical_p, 0, 1);
  check_setting("min_p", sampling.min_p, 0, 1);
  check_apart("typical_p", "top_p", sampling.typical_p < 1 && sampling.top_p < 1);

  if (!sampling.mirostat) return;
  check_not_negative("mirostat's tau", sampling.mirostat->tau);
  check_not_negative("mirostat's rate", sampling.mirostat->rate);
  check_apart("mirostat", "top_k", sampling.top_k > 0);
  check_apart("mirostat", "top_p", sampling.top_p < 1);
  check_apart("mirostat", "typical_p", sampling.typical_p < 1);
  check_apart("mirostat", "min_p", sampling.min_p > 0);
}

TokenAdjustments::TokenAdjustments(const Sampling& sampling)
    : presence_(sampling.penalties.presence),
      frequency_(sampling.penalties.frequency),
      decay_(sampling.penalties.decay) {
  for (const auto& [token, amount] : sampling.bias) entry_of(token).bias = amount;
  if (presence_ == 0 && frequency_ == 0) return;
  // Under either rule, the history's presence penalties start undecayed.
  const std::vector<TokenId>& history = sampling.penalties.history;
  float gain = frequency_;
  for (std::size_t i = history.size(); i-- > 0;) {
    entry_of(history[i]).penalty += (first_appearance(history[i]) ? presence_ : 0) + gain;
    gain = std::abs(gain) < kNegligible ? 0 : gain * decay_.value_or(1);
  }
}

TokenAdjustments::Entry& TokenAdjustments::entry_of(TokenId token) {
  int& index = known_[token].entry;
  if (index == kUnlisted) {
    index = static_cast<int>(entries_.size());
    entries_.push_back({token});
  }
  return entries_[index];
}

bool TokenAdjustments::first_appearance(TokenId token) {
  return !std::exchange(known_[token].appeared, true);
}

void TokenAdjustments::append_to(std::vector<Adjustment>& adjustments) const {
  adjustments.resize(adjustments.size() + entries_.size());
  std::ranges::transform(
      entries_, adjustments.end() - std::ssize(entries_),
      [](const Entry& entry) { return Adjustment{entry.token, entry.bias - entry.penalty}; });
}

void TokenAdjustments::decay() {
  const float factor = decay_.value_or(1);
  for (auto i = static_cast<int>(entries_.size()) - 1; i >= 0; --i) {
    Entry& entry = entries_[i];
    entry.penalty *= factor;
    if (std::abs(entry.penalty) >= kNegligible) continue;
    entry.penalty = 0;
    if (entry.bias != 0) continue;
    known_[entries_.back().token].entry = i;
    known_[entry.token].entry = kUnlisted;
    entry = entries_.back();
    entries_.pop_back();
  }
}

void TokenAdjustments::accept(TokenId token) {
  if (presence_ == 0 && frequency_ == 0) return;
  if (decay_) decay();
  const float first = decay_ ? presence_ : presence_ + frequency_;
  entry_of(token).penalty += first_appearance(token) ? first : frequency_;
}

TokenSampler::TokenSampler(const Sampling& sampling, std::uint64_t seed, int answer)
    : sampler_{.temperature = sampling.temperature,
               .top_p = std::min(sampling.top_p, sampling.typical_p),
               .top_k = sampling.top_k,
               .min_p = sampling.min_p,
               .most_surprise = sampling.mirostat ? 2 * sampling.mirostat->tau : kInfinity,
               .typical = sampling.typical_p < 1,
               .temperature_last = sampling.temperature_last},
      mirostat_(sampling.mirostat),
      adjustments_(sampling),
      random_(stream_of(seed, answer)) {}

void TokenSampler::add_draw(Readout& readout, int output, int slot) {
  sampler_.uniform = random_.uniform();
  const auto first = static_cast<std::int32_t>(readout.adjustments.size());
  adjustments_.append_to(readout.adjustments);
  readout.draws.push_back({output, slot, sampler_, first,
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
