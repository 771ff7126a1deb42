#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace godwit::grammar {

/// An Earley item: a position in a rule, and where to continue when that rule ends.
struct Item {
  std::uint32_t awaited = 0;  ///< In a frame, the rule after which this item goes on.
  std::uint32_t node = 0;
  std::uint32_t count = 0;  ///< At a Repeat node, the repetitions so far.
  std::uint32_t frame = 0;  ///< The callers of the rule that the node is in.

  auto operator<=>(const Item&) const = default;
};

/// Interns sets of items, numbering them from 0.
class ItemSets {
 public:
  /// Sorts `items` and drops those that repeat.
  std::uint32_t intern(std::vector<Item>& items);

  /// Valid until the next intern().
  std::span<const Item> operator[](std::uint32_t set) const {
    return {items_.data() + starts_[set], items_.data() + starts_[set + 1]};
  }

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
  [[nodiscard]] std::size_t memory() const;

 private:
  static constexpr std::uint32_t kNone = 0xFFFFFFFF;

  /// Each slot stores its hash, so neither a search nor a rehash touches the items of other sets.
  struct Slot {
    std::uint32_t set = kNone;
    std::uint32_t hash = 0;
  };

  void grow();

  std::vector<Item> items_;
  std::vector<std::size_t> starts_{0};
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

/// Remembers items, and forgets them all in constant time.
class SeenItems {
 public:
  /// Returns whether the item is new.
  bool insert(const Item& item);
  [[nodiscard]] std::size_t memory() const { return slots_.capacity() * sizeof(Slot); }
  void clear();

 private:
  struct Slot {
    Item item;
    std::uint64_t round = 0;
  };

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::uint64_t round_ = 1;
  std::size_t count_ = 0;
};

}  // namespace godwit::grammar
