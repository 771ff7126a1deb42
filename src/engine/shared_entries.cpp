#include "engine/shared_entries.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "formats/own_file.hpp"
#include "runtime/state.hpp"
#include "store/keys.hpp"

namespace godwit {
namespace {

/// It is part of every key, so versions share a store without reading each other's entries.
constexpr std::string_view kEntryFormat = "godwit.cache.1";
constexpr std::size_t kKeyBytes = 64;
constexpr std::size_t kChecksumBytes = 16;

std::string key_of(std::span<const std::byte> bytes) {
  store::KeyMaker maker;
  maker.add(bytes);
  return maker.key();
}

std::string checksum_of(std::string_view bytes) {
  return digest_of(std::as_bytes(std::span(bytes)));
}

}  // namespace

SharedEntries::SharedEntries(const LoadedModel& model)
    : parts_(model.definition.program.states),
      values_(model.definition.program.state_size()),
      bytes_(kKeyBytes + kChecksumBytes),
      own_origin_(key_of(std::as_bytes(std::span(model.initial_state)))) {
  for (const StateSpec& part : parts_) bytes_ += row_bytes(part.encoding, part.size());
  model_ = fmt::format("{} {} {} ", kEntryFormat, model.digest, bytes_);
}

std::string SharedEntries::origin(const std::optional<ModelState>& initial) {
  constexpr std::size_t kMostRemembered = 256;
  if (!initial) return own_origin_;
  const std::lock_guard lock(mutex_);
  if (origins_.size() >= kMostRemembered) origins_.clear();
  std::string& known = origins_[initial->data().id];
  if (known.empty()) known = key_of(std::as_bytes(initial->values()));
  return known;
}

std::vector<std::string> SharedEntries::keys(const std::optional<ModelState>& initial,
                                             const std::string& scope,
                                             std::span<const TokenId> tokens,
                                             std::span<const std::size_t> lengths) {
  store::KeyMaker maker;
  // An origin starts with no "s", and a digest has one length, so no tokens can pass for a scope.
  maker.add(model_ + (scope.empty() ? "" : "s" + key_of(std::as_bytes(std::span(scope)))) +
            origin(initial));
  std::vector<std::string> all(lengths.size());
  for (std::size_t i = lengths.size(), done = 0; i-- > 0; done = lengths[i]) {
    maker.add(std::as_bytes(tokens.subspan(done, lengths[i] - done)));
    all[i] = maker.key();
  }
  return all;
}

void SharedEntries::encode(const std::string& key, std::span<const float> state,
                           std::string& entry) const {
  entry = key;
  entry.reserve(bytes_);
  std::vector<Half> halves;
  for (const StateSpec& part : parts_) {
    const std::span values = state.first(part.size());
    state = state.subspan(part.size());
    std::span bytes = std::as_bytes(values);
    if (part.encoding == Encoding::F16) {
      halves.resize(values.size());
      std::ranges::transform(values, halves.begin(), [](float value) { return to_half(value); });
      bytes = std::as_bytes(std::span(halves));
    }
    entry.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  entry += checksum_of(entry);
}

std::optional<State> SharedEntries::decode(const std::string& key, std::string_view entry) const {
  if (entry.size() != bytes_ || !entry.starts_with(key) ||
      !entry.ends_with(checksum_of(entry.substr(0, bytes_ - kChecksumBytes))))
    return std::nullopt;
  State state(values_);
  std::span<float> rest = state;
  const auto* next = reinterpret_cast<const std::byte*>(&entry[kKeyBytes]);
  for (const StateSpec& part : parts_) {
    decode_row(part.encoding, next, rest.first(part.size()));
    rest = rest.subspan(part.size());
    next += row_bytes(part.encoding, part.size());
  }
  if (!all_finite(state)) return std::nullopt;
  return state;
}

}  // namespace godwit
