#include "grammar/item_sets.hpp"

#include <algorithm>
#include <utility>

#include "base/random.hpp"

namespace godwit::grammar {
namespace {

std::uint64_t hash_of(const Item& item, std::uint64_t seed = 0) {
  const std::uint64_t place = std::uint64_t{item.awaited} << 32 | item.node;
  const std::uint64_t context = std::uint64_t{item.count} << 32 | item.frame;
  return Random(seed ^ place ^ Random(context).next()).next();
}

}  // namespace

std::uint32_t& ItemSets::slot_of(std::span<const Item> items) {
  std::uint64_t hash = 0;
  for (const Item& item : items) hash = hash_of(item, hash);
  for (;; ++hash) {
    std::uint32_t& slot = slots_[hash & (slots_.size() - 1)];
    if (slot == 0 || std::ranges::equal((*this)[slot - 1], items)) return slot;
  }
}

std::uint32_t ItemSets::intern(std::vector<Item>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
  if (2 * size() >= slots_.size()) {
    slots_.assign(2 * slots_.size(), 0);
    for (std::uint32_t set = 0; set < size(); ++set) slot_of((*this)[set]) = set + 1;
  }
  std::uint32_t& slot = slot_of(items);
  if (slot == 0) {
    items_.insert(items_.end(), items.begin(), items.end());
    starts_.push_back(items_.size());
    slot = size();
  }
  return slot - 1;
}

std::size_t ItemSets::memory() const {
  return items_.capacity() * sizeof(Item) + starts_.capacity() * sizeof(std::size_t) +
         slots_.capacity() * sizeof(std::uint32_t);
}

bool SeenItems::insert(const Item& item) {
  if (2 * count_ >= slots_.size()) {
    count_ = 0;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.round == round_) insert(slot.item);
    }
  }
  for (std::uint64_t hash = hash_of(item);; ++hash) {
    Slot& slot = slots_[hash & (slots_.size() - 1)];
    if (slot.round != round_) {
      slot = {item, round_};
      ++count_;
      return true;
    }
    if (slot.item == item) return false;
  }
}

void SeenItems::clear() {
  ++round_;
  count_ = 0;
}

}  // namespace godwit::grammar
