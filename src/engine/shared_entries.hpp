#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "engine/model_state.hpp"
#include "model/model.hpp"

namespace godwit {

/// How one model's states are named and written in a shared store; docs/formats.md defines both.
/// Any thread may call it.
class SharedEntries {
 public:
  explicit SharedEntries(const LoadedModel& model);

  /// The size of every entry.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// The keys of the states after each of these numbers of tokens, starting from `initial` or from
  /// the model's own state. `lengths` is in descending order. Each `scope` has keys of its own.
  std::vector<std::string> keys(const std::optional<ModelState>& initial, const std::string& scope,
                                std::span<const TokenId> tokens,
                                std::span<const std::size_t> lengths);

  /// `entry` is replaced, and its memory reused.
  void encode(const std::string& key, std::span<const float> state, std::string& entry) const;
  /// Nothing if the entry is damaged, or is another key's.
  [[nodiscard]] std::optional<State> decode(const std::string& key, std::string_view entry) const;

 private:
  std::string origin(const std::optional<ModelState>& initial);

  std::vector<StateSpec> parts_;
  std::size_t values_;
  std::size_t bytes_;
  std::string model_;  ///< Stands for all that a state depends on but its origin and tokens.
  std::string own_origin_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::string> origins_;  ///< By the ids of some recent initial states.
};

}  // namespace godwit
