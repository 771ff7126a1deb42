#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "godwit/export.h"

namespace godwit {

/// A bit for each token: id `i` is bit `i % 32` of word `i / 32`. Ids past the end are not allowed.
using TokenMask = std::vector<std::uint32_t>;

/// Structured output: restricts the tokens of a reply, starting with the first. With a reasoning
/// template, that includes the ">" of the prompt's tag and any reasoning. constrain() in
/// grammar.hpp takes care of both.
///
/// The engine calls it on worker threads, while the model runs, so a slow one delays only its own
/// request. An exception fails that request.
class GODWIT_API Constraint {
 public:
  /// The constraint's position in one answer. Its methods are never called concurrently.
  class Cursor {
   public:
    virtual ~Cursor() = default;

    /// The tokens that may come next, or null for all. A mask that allows no token fails the
    /// request.
    virtual std::shared_ptr<const TokenMask> allowed() = 0;
    /// Advances past a sampled token that has not ended the answer. Returns true if the answer is
    /// now complete.
    virtual bool accept(std::int32_t token) = 0;
    /// Bytes that must come next, if it can tell. They are only a hint for speculative decoding.
    virtual std::string forced_text() { return {}; }
  };

  virtual ~Constraint() = default;

  /// May be called from several threads at once.
  [[nodiscard]] virtual std::unique_ptr<Cursor> start() const = 0;
  /// Whether it restricts only tool calls, and leaves the reply's text free. If not, the reply may
  /// be JSON too, so only JSON in a code fence or a tag is read as a call.
  [[nodiscard]] virtual bool allows_free_text() const { return false; }
  /// About how many bytes it holds, for a budget on waiting requests.
  [[nodiscard]] virtual std::size_t memory() const { return 0; }
};

}  // namespace godwit
