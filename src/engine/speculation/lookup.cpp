#include "engine/speculation/lookup.hpp"

#include <algorithm>
#include <bit>

namespace godwit {
namespace {

/// A match this long is no accident.
constexpr int kAnchoringMatch = 8;
/// So many places after the anchor are searched for even a single matching token.
constexpr std::size_t kNearAnchor = 48;
/// Bounds the time that a new look-up takes from the scheduler's thread.
constexpr std::size_t kMostIndexed = 1 << 17;
constexpr std::size_t kMostReplayed = 256;

int common_suffix(std::span<const TokenId> one, std::span<const TokenId> other) {
  const auto most = static_cast<std::ptrdiff_t>(
      std::min<std::size_t>({one.size(), other.size(), CopyCursor::kLongestMatch}));
  return static_cast<int>(std::mismatch(one.rbegin(), one.rbegin() + most, other.rbegin()).first -
                          one.rbegin());
}

std::size_t without_last(std::size_t size, std::size_t count) {
  return size - std::min(size, count);
}

}  // namespace

CopyCursor CopyCursor::at_start() {
  CopyCursor cursor;
  cursor.length_ = kAnchoringMatch;
  cursor.anchor_ = 0;
  return cursor;
}

void CopyCursor::advance(std::span<const TokenId> source, const NgramIndex& index,
                         std::span<const TokenId> context) {
  const bool goes_on =
      length_ > 0 && source[place_] == context.back() && place_ + 1 < source.size();
  ++place_;
  length_ = goes_on ? std::min(length_ + 1, kLongestMatch) : 0;
  if (length_ < kLongestMatch) {
    // Of equally long matches the first stays, so the order of these is one of preference.
    const auto consider = [&](std::size_t place) {
      const int length = common_suffix(source.first(place), context);
      if (length <= length_) return;
      length_ = length;
      place_ = place;
    };
    if (anchor_) {
      const std::size_t end = std::min(*anchor_ + kNearAnchor, source.size());
      for (std::size_t place = *anchor_; place < end; ++place) consider(place);
    }
    index.find(context, consider);
  }
  if (length_ >= kAnchoringMatch) anchor_ = place_;
}

LookupProposer::LookupProposer(std::span<const TokenId> tokens, std::size_t prompt_size,
                               const IndexedText* prediction)
    : prediction_(prediction),
      context_start_(prediction != nullptr ? prompt_size : 0),
      followed_(std::max(prompt_size, without_last(tokens.size(), kMostReplayed))),
      rates_{AcceptanceRate(0.1F),  AcceptanceRate(0.2F),  AcceptanceRate(0.45F),
             AcceptanceRate(0.65F), AcceptanceRate(0.85F), AcceptanceRate(0.95F)} {
  if (prediction == nullptr) {
    constexpr std::size_t kUsualAnswer = 2048;
    const std::size_t first = without_last(followed_, kMostIndexed);
    own_index_.emplace(first, followed_ - first + kUsualAnswer);
  } else if (followed_ == prompt_size) {
    cursor_ = CopyCursor::at_start();
  }
}

AcceptanceRate& LookupProposer::rate(int length) {
  return rates_[std::bit_width(static_cast<unsigned>(std::min(length, CopyCursor::kLongestMatch))) -
                1];
}

void LookupProposer::follow() {
  for (; followed_ < tokens_.size(); ++followed_) {
    const std::span known = tokens_.first(followed_ + 1);
    const std::span source = own_index_ ? known : std::span(prediction_->tokens);
    if (own_index_) own_index_->extend(source);
    if (cursor_.length() > 0) rate(cursor_.length()).add(source[cursor_.place()] == known.back());
    cursor_.advance(source, own_index_ ? *own_index_ : prediction_->index,
                    known.subspan(context_start_));
  }
}

Offer LookupProposer::offer(std::span<const TokenId> tokens, int most) {
  tokens_ = tokens;
  follow();
  if (cursor_.length() == 0) return {};
  if (prediction_ != nullptr) {
    most =
        static_cast<int>(std::min<std::size_t>(most, prediction_->tokens.size() - cursor_.place()));
  }
  Offer offer{std::vector<float>(most)};
  for (int i = 0; i < most; ++i) offer.chances[i] = rate(cursor_.length() + i).value();
  return offer;
}

Tokens LookupProposer::propose(int count) {
  const std::span rest =
      (own_index_ ? tokens_ : std::span(prediction_->tokens)).subspan(cursor_.place());
  // An answer that copies its own end repeats it.
  Tokens guesses(count);
  for (std::size_t i = 0; i < guesses.size(); ++i) guesses[i] = rest[i % rest.size()];
  return guesses;
}

std::size_t count_predicted(const IndexedText& prediction, std::span<const TokenId> answer) {
  // Fewer tokens in a row are in any two texts.
  constexpr int kLeastRun = 3;
  std::vector<std::size_t> places;
  std::size_t last_hit = 0;
  CopyCursor cursor = CopyCursor::at_start();
  for (std::size_t i = 0; i < answer.size(); ++i) {
    const std::size_t place = cursor.place();
    if (cursor.length() + 1 >= kLeastRun && prediction.tokens[place] == answer[i]) {
      // The tokens by which the cursor found its place count too.
      const bool goes_on = !places.empty() && last_hit + 1 == i && places.back() + 1 == place;
      const std::size_t first = goes_on ? place : without_last(place, cursor.length());
      for (std::size_t matched = first; matched <= place; ++matched) places.push_back(matched);
      last_hit = i;
    }
    cursor.advance(prediction.tokens, prediction.index, answer.first(i + 1));
  }
  std::ranges::sort(places);
  return std::min<std::size_t>(std::ranges::unique(places).begin() - places.begin(), answer.size());
}

}  // namespace godwit
