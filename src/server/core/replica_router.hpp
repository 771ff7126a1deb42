#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_set>
#include <vector>

#include "godwit/request.hpp"

namespace godwit::server {

/// Cache-aware routing among the replicas of one model. It remembers hashes of the prefixes that it
/// has sent to each, and so needs neither tokens nor a look into their caches. Thread-safe.
class ReplicaRouter {
 public:
  explicit ReplicaRouter(std::size_t replicas) : seen_(replicas) {}

  /// The replica that was sent the longest prefix of the prompt, unless that is much busier than
  /// another. Of equals, the least busy. `loads` has the number of each one's open requests.
  std::size_t choose(const Request& request, const Prompt& prompt, std::span<const int> loads);

 private:
  /// When the newer set is full, the older is dropped.
  struct Seen {
    std::unordered_set<std::uint64_t> newer, older;
    std::uint64_t chosen_at = 0;
  };

  std::mutex mutex_;
  std::vector<Seen> seen_;
  std::uint64_t clock_ = 0;
};

}  // namespace godwit::server
