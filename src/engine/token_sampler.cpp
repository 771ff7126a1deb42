#include "engine/token_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace godwit {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Changes a probability by less than fp32 resolves.
constexpr float kNegligible = 1e-8F;

Random stream_of(std::uint64_t seed, int answer) {
  return Random(answer == 0 ? seed : Random(seed ^ Random(answer).next()).next());
}

std::shared_ptr<const std::vector<Adjustment>> bias_of(const Sampling& sampling) {
  auto bias = std::make_shared<std::vector<Adjustment>>();
  bias->reserve(sampling.bias.size());
  for (const auto& [token, amount] : sampling.bias) bias->push_back({token, amount});
  return bias;
}

}  // namespace

TokenAdjustments::TokenAdjustments(const Sampling& sampling)
    : presence_(sampling.penalties.presence),
      frequency_(sampling.penalties.frequency),
      decay_(sampling.penalties.decay),
      bias_(bias_of(sampling)) {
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
    const auto found = std::ranges::lower_bound(*bias_, token, {}, &Adjustment::token);
    const bool biased = found != bias_->end() && found->token == token;
    entries_.push_back({token, biased ? static_cast<int>(found - bias_->begin()) : kUnlisted});
  }
  return entries_[index];
}

bool TokenAdjustments::first_appearance(TokenId token) {
  return !std::exchange(known_[token].appeared, true);
}

void TokenAdjustments::append_to(std::vector<Adjustment>& adjustments) const {
  const std::size_t first = adjustments.size();
  adjustments.insert(adjustments.end(), bias_->begin(), bias_->end());
  for (const Entry& entry : entries_) {
    if (entry.biased == kUnlisted) {
      adjustments.push_back({entry.token, -entry.penalty});
    } else {
      adjustments[first + entry.biased].amount -= entry.penalty;
    }
  }
}

bool TokenAdjustments::bans() const {
  return std::ranges::any_of(*bias_, [](const Adjustment& one) { return std::isinf(one.amount); });
}

void TokenAdjustments::decay() {
  const float factor = decay_.value_or(1);
  for (auto i = static_cast<int>(entries_.size()) - 1; i >= 0; --i) {
    Entry& entry = entries_[i];
    entry.penalty *= factor;
    if (std::abs(entry.penalty) >= kNegligible) continue;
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

TokenSampler::TokenSampler(TokenSampler unused, std::uint64_t seed, int answer)
    : TokenSampler(std::move(unused)) {
  random_ = stream_of(seed, answer);
}

void TokenSampler::add_sample(Readout& readout, int output, int slot) {
  sampler_.uniform = random_.uniform();
  const auto first = static_cast<std::int32_t>(readout.adjustments.size());
  adjustments_.append_to(readout.adjustments);
  readout.samples.push_back({output, slot, sampler_, first,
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
