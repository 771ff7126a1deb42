#pragma once

#include <optional>
#include <span>

#include "base/random.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

struct GenerationSettings {
  int max_tokens = 256;
  float temperature = 1;
  float top_p = 0.5F;
  int top_k = 0;
  std::uint64_t seed = 0;
  std::optional<TokenId> stop_token;  ///< Ends the text, and is not part of it.
  /// Leaves the slot, once next() has given nothing, with exactly the prompt and the tokens
  /// returned. The device then waits for the caller between steps.
  bool keep_state = false;
};

/// Continues one prompt from a slot's present state. Without `keep_state`, the device is one step
/// ahead of the caller from the second token on, so the slot may end up having consumed the stop
/// token, and it never consumes the last token of a text that ends at its length.
class Generator {
 public:
  Generator(Runtime& runtime, int slot, std::span<const TokenId> prompt,
            const GenerationSettings& settings);

  /// The next token, or nothing at the end. The first call reads the prompt.
  std::optional<TokenId> next();

 private:
  PendingStep request_token();
  void catch_up();

  Runtime& runtime_;
  GenerationSettings settings_;
  Random random_;
  Input input_;
  int requested_ = 0;
  bool ended_ = false;
  std::optional<PendingStep> ahead_;
};

}  // namespace godwit
