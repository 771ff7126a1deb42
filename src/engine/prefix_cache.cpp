#include "engine/prefix_cache.hpp"

#include "godwit/error.hpp"

namespace godwit {

PrefixCache::PrefixCache(Budget device, Budget host, std::uint64_t snapshot_bytes, Copy copy)
    : tiers_{Tier{device}, Tier{host}}, snapshot_bytes_(snapshot_bytes), copy_(std::move(copy)) {
  clear();
}

void PrefixCache::clear() {
  trees_.clear();
  for (Tier& tier : tiers_) {
    tier = {tier.budget};
    for (int i = 0; i < tier.budget.slots; ++i) tier.free.push_back(tier.budget.first_slot + i);
  }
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
  if (std::ssize(device().free) < spare && !device().used.empty()) evict(tiers_[0]);
}

bool PrefixCache::copy_into(Tier& tier, int from, std::size_t length) {
  if (tier.free.size() + tier.used.size() == 0 || cost(length) > tier.budget.bytes) return false;
  while (tier.free.empty() || tier.bytes + cost(length) > tier.budget.bytes) evict(tier);
  try {
    copy_(from, tier.free.front());
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    // A host slot found no memory. The cache makes do with those that have some.
    tier.free.clear();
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
  // A host slot takes memory once it is written, so one that has been is used again first.
  tier.free.insert(&tier == &host() ? tier.free.begin() : tier.free.end(), node.value->slot);
}

void PrefixCache::refresh(Snapshot& snapshot) {
  snapshot.tier->used.splice(snapshot.tier->used.end(), snapshot.tier->used, snapshot.place);
}

}  // namespace godwit
