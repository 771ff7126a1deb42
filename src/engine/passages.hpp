#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/byte_source.hpp"
#include "text/tokenizer.hpp"

namespace godwit {

/// Tokens to read from the initial state, all but the first `context` of which are to be predicted.
struct Passage {
  std::vector<TokenId> tokens;
  std::size_t context = 1;  ///< At least 1, and less than the number of tokens.
};

/// Gives one passage a call, and nothing at the end. A copy goes on independently. Passages are
/// made as they are asked for, so memory does not grow with their number.
using Passages = std::function<std::optional<Passage>()>;

/// Cuts a text into passages of `length` tokens, and a shorter last one, with `prefix` before each.
Passages text_passages(const std::shared_ptr<const ByteSource>& text,
                       std::shared_ptr<const Tokenizer> tokenizer, TokenId prefix, int length);

/// One passage for each line of {"text": ...}, whose last space and word are to be predicted. Blank
/// lines are skipped, and reaching a bad one throws BadFormat with its number.
Passages lambada_passages(const std::shared_ptr<const ByteSource>& lines,
                          std::shared_ptr<const Tokenizer> tokenizer, TokenId prefix);

Passages first_passages(Passages passages, std::int64_t count);

struct PassageCounts {
  std::int64_t passages = 0;
  std::int64_t tokens = 0;  ///< Without the prefixes.
  std::int64_t bytes = 0;   ///< Of those tokens.
  std::int64_t predicted_bytes = 0;
};

/// Reads all the passages, and so finds their faults without a model.
PassageCounts count_passages(Passages passages, const Tokenizer& tokenizer);

}  // namespace godwit
