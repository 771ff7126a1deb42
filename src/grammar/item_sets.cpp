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

void ItemSets::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.set == kNone) continue;
    std::size_t at = slot.hash;
    while (slots_[at & (slots_.size() - 1)].set != kNone) ++at;
    slots_[at & (slots_.size() - 1)] = slot;
  }
}

std::uint32_t ItemSets::intern(std::vector<Item>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
  if (2 * size() >= slots_.size()) grow();
  std::uint64_t mixed = 0;
  for (const Item& item : items) mixed = hash_of(item, mixed);
  const auto hash = static_cast<std::uint32_t>(mixed);
  for (std::size_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.set == kNone) {
      items_.insert(items_.end(), items.begin(), items.end());
      starts_.push_back(items_.size());
      slot = {static_cast<std::uint32_t>(size() - 1), hash};
      return slot.set;
    }
    if (slot.hash == hash && std::ranges::equal((*this)[slot.set], items)) return slot.set;
  }
}

std::size_t ItemSets::memory() const {
  return items_.capacity() * sizeof(Item) + starts_.capacity() * sizeof(std::size_t) +
         slots_.capacity() * sizeof(Slot);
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
