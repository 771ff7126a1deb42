#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

#include "godwit/constraint.hpp"
#include "grammar/limits.hpp"
#include "grammar/masks.hpp"

namespace godwit::grammar {

/// A grammar for one vocabulary. Its cursors share the parser states and masks that any of them has
/// computed. When that cache outgrows its limit it is dropped, and each cursor keeps only its own
/// state.
class CompiledGrammar : public Constraint, public std::enable_shared_from_this<CompiledGrammar> {
 public:
  struct Options {
    /// Ends as soon as the text is complete. Otherwise the model chooses between ending and
    /// continuing.
    bool eager = false;
    bool cache_masks = true;
    std::size_t cache_bytes = kGrammarCacheBytes;
    bool free_text = false;
  };

  CompiledGrammar(Network network, std::shared_ptr<const TokenIndex> index, Options options);

  [[nodiscard]] std::unique_ptr<Cursor> start() const override;
  [[nodiscard]] bool allows_free_text() const override { return options_.free_text; }
  [[nodiscard]] std::size_t memory() const override { return network_->memory() + cached_bytes_; }

 private:
  class Follower;

  void count_masks() const;

  std::shared_ptr<const Network> network_;
  std::shared_ptr<const TokenIndex> index_;
  Options options_;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<Masks> masks_;
  mutable std::atomic<std::size_t> cached_bytes_ = 0;
};

}  // namespace godwit::grammar
