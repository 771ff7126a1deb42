#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "godwit/export.h"

namespace godwit {

/// A bit for each token: id `i` is bit `i % 32` of word `i / 32`. Ids past its end count as 0.
using TokenMask = std::vector<std::uint32_t>;

/// Structured output: limits which tokens a reply may hold, from its first on. With a template that
/// reasons, that includes the ">" of the prompt's tag and any reasoning, as constrain() in
/// grammar.hpp allows for.
///
/// The engine calls it on worker threads, while the model runs, so a slow one delays only its own
/// request. An exception fails that request.
class GODWIT_API Constraint {
 public:
  /// Follows one answer. Its calls never overlap.
  class Cursor {
   public:
    virtual ~Cursor() = default;

    /// The tokens that may come next; null for all. One that allows none fails the request.
    virtual std::shared_ptr<const TokenMask> allowed() = 0;
    /// Takes a sampled token that has not ended the answer. Returns true if it completes it.
    virtual bool accept(std::int32_t token) = 0;
  };

  virtual ~Constraint() = default;

  /// May be called from several threads at once.
  [[nodiscard]] virtual std::unique_ptr<Cursor> start() const = 0;
  /// Whether it restricts only tool calls, and leaves the reply's text free. If not, the reply may
  /// be JSON too, so only JSON in a code fence is read as a call.
  [[nodiscard]] virtual bool allows_free_text() const { return false; }
};

}  // namespace godwit
