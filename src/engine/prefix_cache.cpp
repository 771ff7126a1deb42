#include "engine/prefix_cache.hpp"

#include "godwit/error.hpp"

namespace godwit {

PrefixCache::PrefixCache(Budget device, Budget host, std::uint64_t snapshot_bytes, Copy copy,
                         Commit commit)
    : tiers_{Tier{device}, Tier{host}},
      snapshot_bytes_(snapshot_bytes),
      copy_(std::move(copy)),
      commit_(std::move(commit)) {
  for (Tier& tier : tiers_) {
    for (int i = tier.budget.slots; i-- > 0;) tier.bare.push_back(tier.budget.first_slot + i);
  }
}

void PrefixCache::clear() {
  for (Tier& tier : tiers_) {
    while (!tier.used.empty()) leave(*tier.used.front());
  }
  trees_.clear();
}

std::vector<int> PrefixCache::vacate(int slots) {
  Tier& tier = tiers_[0];
  while (std::ssize(tier.free) < slots && !tier.used.empty()) evict(tier);
  std::vector<int> vacated(tier.free.begin(), tier.free.end());
  tier.bare.insert(tier.bare.end(), vacated.begin(), vacated.end());
  tier.free.clear();
  return vacated;
}

int PrefixCache::size() const {
  return static_cast<int>(device().used.size() + host().used.size());
}

std::uint64_t PrefixCache::cost(std::size_t length) const {
  return snapshot_bytes_ + length * sizeof(TokenId);
}

std::pair<PrefixCache::Node*, std::size_t> PrefixCache::look_up(Key key, bool needs_logits) {
  const auto tree = trees_.find(TreeKey(key.origin, key.scope));
  if (tree == trees_.end()) return {};
  Node* best = nullptr;
  const std::size_t known = tree->second.walk(key.tokens, [&](Node& node) {
    if (node.length < key.tokens.size() || !needs_logits || node.value->logits) best = &node;
  });
  return {best, known};
}

PrefixCache::Match PrefixCache::find(Key key, bool needs_logits) {
  const auto [best, known] = look_up(key, needs_logits);
  if (best == nullptr) return {.known = known};
  refresh(*best->value);
  return {best->value->slot, best->length, best->value->logits, known};
}

void PrefixCache::store(Key key, int slot, PendingLogits logits) {
  if (Node* node = look_up(key, false).first;
      node != nullptr && node->length == key.tokens.size()) {
    refresh(*node->value);
    if (!node->value->logits) node->value->logits = std::move(logits);
    return;
  }
  const auto tier = std::ranges::find_if(
      tiers_, [&](Tier& one) { return copy_into(one, slot, key.tokens.size()); });
  if (tier == tiers_.end()) return;
  auto& [tree_key, tree] = *trees_.try_emplace(TreeKey(key.origin, key.scope)).first;
  Node& node = tree.at(key.tokens);
  node.value = {&tree_key, std::move(logits)};
  enter(node, *tier);

  // A slot can be written only once its snapshot has crossed to the host, so some start early.
  const int spare = host().budget.slots > 0 ? std::min(device().budget.slots / 8, 16) : 0;
  if (std::ssize(device().free) + std::ssize(device().bare) < spare && !device().used.empty())
    evict(tiers_[0]);
}

bool PrefixCache::copy_into(Tier& tier, int from, std::size_t length) {
  if (cost(length) > tier.budget.bytes) return false;
  const bool on_device = &tier == &device();
  // A device slot that was freed may still be crossing to the host, so a new one is better.
  if (!tier.bare.empty() &&
      (on_device ? !commit_ || commit_(tier.bare.back()) : tier.free.empty())) {
    tier.free.push_front(tier.bare.back());
    tier.bare.pop_back();
  }
  if (tier.free.empty() && tier.used.empty()) return false;
  while (tier.free.empty() || tier.bytes + cost(length) > tier.budget.bytes) evict(tier);
  try {
    copy_(from, tier.free.front());
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    // A host slot found no memory. The cache makes do with those that have some.
    tier.free.pop_front();
    tier.bare.clear();
    return false;
  }
}

void PrefixCache::evict(Tier& tier) {
  Node& node = *tier.used.front();
  if (&tier == &device() && copy_into(tiers_[1], node.value->slot, node.length)) {
    leave(node);
    enter(node, tiers_[1]);
    return;
  }
  leave(node);
  const auto tree = trees_.find(*node.value->tree);
  tree->second.erase(node);
  if (tree->second.empty()) trees_.erase(tree);
}

void PrefixCache::enter(Node& node, Tier& tier) {
  node.value->tier = &tier;
  node.value->slot = tier.free.front();
  node.value->place = tier.used.insert(tier.used.end(), &node);
  tier.free.pop_front();
  tier.bytes += cost(node.length);
}

void PrefixCache::leave(Node& node) {
  Tier& tier = *node.value->tier;
  tier.used.erase(node.value->place);
  tier.bytes -= cost(node.length);
  tier.free.push_back(node.value->slot);
}

void PrefixCache::refresh(Snapshot& snapshot) {
  snapshot.tier->used.splice(snapshot.tier->used.end(), snapshot.tier->used, snapshot.place);
}

}  // namespace godwit
