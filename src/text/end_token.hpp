#pragma once

#include "text/tokenizer.hpp"

namespace godwit {

/// The same tokenizer, with the token that a model's file names as the end of a document. Unset
/// keeps the tokenizer's own.
std::shared_ptr<const Tokenizer> with_end_token(std::shared_ptr<const Tokenizer> tokenizer,
                                                std::optional<TokenId> token);

/// Replaces each end-of-text token that a tokenizer.json found by its spelling, as it does in
/// "<|endoftext|>", by ordinary tokens of the same text.
std::vector<TokenId> spell_out_end_tokens(const Tokenizer& tokenizer, std::vector<TokenId> tokens);

}  // namespace godwit
