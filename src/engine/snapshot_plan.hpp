#pragma once

#include <cstddef>
#include <set>
#include <span>

#include "text/tokenizer.hpp"

namespace godwit {

/// Of the snapshots before a common prefix's end, one is at a multiple of this many tokens, where
/// another process can look for it.
inline constexpr std::size_t kSnapshotGrid = 64;

/// A prompt before its prefill.
struct Prefill {
  std::span<const TokenId> prompt;
  std::span<const std::size_t> boundaries;  ///< The ends of its messages.
  std::size_t start = 0;                    ///< How many tokens come from the cache.
  std::size_t common = 0;                   ///< Its longest common prefix with an earlier prompt.
};

/// A state cannot be rolled back, so snapshots are taken where later prompts may diverge from this
/// one. Gives those positions, all after the start and before the prompt's end. Each costs one more
/// step.
std::set<std::size_t> plan_snapshots(const Prefill& prefill, const Tokenizer& tokenizer);

}  // namespace godwit
