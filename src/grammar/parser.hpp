#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "grammar/item_sets.hpp"
#include "grammar/limits.hpp"
#include "grammar/network.hpp"

namespace godwit::grammar {

using StateId = std::uint32_t;

/// An Earley recogniser that memoises its transitions, and so becomes a table as it runs.
///
/// An Earley item normally names the position at which its rule began. Here it names a frame, which
/// is the set of items that waited at that position. Frames and states are interned, so a state
/// does not depend on how it was reached, and recurs wherever the same continuations are possible.
/// After its first use, a transition is a table look-up.
///
/// For one thread at a time.
class Parser {
 public:
  /// The state of a text that cannot be completed.
  static constexpr StateId kDead = 0;

  explicit Parser(std::shared_ptr<const Network> network);

  [[nodiscard]] StateId start() const { return start_; }

  StateId next(StateId state, std::uint8_t byte) {
    const StateId known = table_[state * classes_ + class_of_[byte]];
    return known != kUnknown ? known : discover(state, byte);
  }
  StateId next(StateId state, std::string_view text);

  /// Whether the text is complete, and whether it can be extended.
  [[nodiscard]] bool complete(StateId state) const;
  [[nodiscard]] bool can_go_on(StateId state) const;

  /// Translates a state of another parser of the same network. Throws InvalidArgument if the state
  /// needs more than `most_bytes`.
  StateId adopt(const Parser& other, StateId state, std::size_t most_bytes);

  /// A representative state that accepts the same texts of up to `horizon` bytes. `horizon` must be
  /// the same in every call. States that differ only in counts far from their bounds share a
  /// representative.
  StateId stand_in(StateId state, std::uint32_t horizon);

  /// Steps throw InvalidArgument once they have taken kMostTokenSteps since the last call of this.
  void renew_budget() { budget_.renew(); }

  [[nodiscard]] std::size_t memory() const;
  /// What it keeps besides, for the work of one step.
  [[nodiscard]] std::size_t scratch_memory() const;

 private:
  static constexpr StateId kUnknown = std::numeric_limits<StateId>::max();
  /// Stands for the frame that is being built, or in a frame, for itself.
  static constexpr std::uint32_t kHere = std::numeric_limits<std::uint32_t>::max();

  StateId discover(StateId state, std::uint8_t byte);
  /// The state of all that the pending items reach without reading.
  StateId close();
  void expand(const Item& item);
  void await(RuleId rule, Item then);
  /// Appends the items of `frame` that wait for `rule`.
  void add_callers(std::uint32_t frame, RuleId rule, std::vector<Item>& to);
  StateId intern_state(std::vector<Item>& items);
  /// The representatives of items whose frames already have theirs.
  std::vector<Item>& blur(std::span<const Item> items, std::uint32_t horizon);

  std::shared_ptr<const Network> network_;
  std::array<std::uint8_t, 256> class_of_;
  std::size_t classes_;

  ItemSets frames_;
  ItemSets states_;             ///< Of the items that read a byte or accept.
  std::vector<StateId> table_;  ///< By state, then by byte class.
  std::vector<std::uint32_t> frame_stand_ins_;
  StateId start_ = kDead;
  Budget budget_{kMostTokenSteps, "for one token"};

  // The work of one step.
  std::vector<Item> pending_, reading_, waiting_, returns_;
  SeenItems seen_;
};

}  // namespace godwit::grammar
