#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <string>

#include "engine/prefix_tree.hpp"

namespace godwit {

/// The logits that follow a position. They are empty until their step has been read back.
using PendingLogits = std::shared_ptr<std::vector<float>>;

/// The prefix cache: snapshots of states, keyed by the initial state, the tokens processed
/// since, and the scope of those who may use them. Snapshots live in slots that join no step. New
/// ones are on the device, and move to host memory when that is full. Eviction is least recently
/// used.
///
/// A cache belongs to one executor, so its weights, precision and hooks need be no part of a key.
class PrefixCache {
  struct Snapshot;
  using Node = PrefixNode<Snapshot>;
  using TreeKey = std::pair<std::uint64_t, std::string>;  ///< An origin and a scope.

 public:
  struct Budget {
    int first_slot = 0;
    int slots = 0;
    std::uint64_t bytes = 0;
  };
  struct Key {
    std::uint64_t origin = 0;
    std::span<const TokenId> tokens;
    std::string_view scope;
  };
  struct Match {
    int slot = -1;           ///< Holds the snapshot until the next store(); -1 if there is none.
    std::size_t length = 0;  ///< How many tokens the snapshot covers.
    PendingLogits logits;
    std::size_t known = 0;  ///< The longest prefix that the key shares with any in the cache.
  };
  using Copy = std::function<void(int from, int to)>;
  /// Gives a device slot its memory, or returns false.
  using Commit = std::function<bool(int slot)>;

  /// A snapshot is charged `snapshot_bytes`, and its tokens.
  PrefixCache(Budget device, Budget host, std::uint64_t snapshot_bytes, Copy copy,
              Commit commit = {});

  [[nodiscard]] bool enabled() const { return device().budget.slots + host().budget.slots > 0; }
  [[nodiscard]] int size() const;
  [[nodiscard]] std::uint64_t device_bytes() const { return device().bytes; }
  [[nodiscard]] std::uint64_t host_bytes() const { return host().bytes; }

  /// Finds the longest snapshot that is a prefix of the key, and marks it as used. With
  /// `needs_logits`, a snapshot of the whole key counts only if it has them.
  Match find(Key key, bool needs_logits);
  /// Counts the longest snapshot that the key starts with as used.
  void touch(Key key) { find(key, false); }
  /// Takes a snapshot of a slot that has processed the key, unless there is one already.
  void store(Key key, int slot, PendingLogits logits);
  void clear();
  /// Moves the oldest snapshots to the host, until so many device slots are free or none is left.
  /// Returns the free ones, which must be committed again before their next use.
  std::vector<int> vacate(int slots);

 private:
  struct Tier {
    Budget budget;
    std::uint64_t bytes = 0;
    std::deque<int> free;   ///< The longest free first.
    std::vector<int> bare;  ///< Free too, but without memory.
    std::list<Node*> used;  ///< The least recently used first.
  };
  struct Snapshot {
    const TreeKey* tree = nullptr;
    PendingLogits logits;
    Tier* tier = nullptr;
    int slot = 0;
    std::list<Node*>::iterator place;
  };

  [[nodiscard]] const Tier& device() const { return tiers_[0]; }
  [[nodiscard]] const Tier& host() const { return tiers_[1]; }
  [[nodiscard]] std::uint64_t cost(std::size_t length) const;

  /// The node that find() takes, or null, and Match::known.
  std::pair<Node*, std::size_t> look_up(Key key, bool needs_logits);
  /// Copies a slot to the tier's first free one, making room for it. Returns false if it cannot.
  bool copy_into(Tier& tier, int from, std::size_t length);
  /// Moves a tier's oldest snapshot to the next one, or drops it.
  void evict(Tier& tier);
  void enter(Node& node, Tier& tier);
  void leave(Node& node);
  static void refresh(Snapshot& snapshot);

  std::array<Tier, 2> tiers_;
  std::uint64_t snapshot_bytes_;
  Copy copy_;
  Commit commit_;
  std::map<TreeKey, PrefixTree<Snapshot>> trees_;
};

}  // namespace godwit
