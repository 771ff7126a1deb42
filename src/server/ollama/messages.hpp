#pragma once

#include <vector>

#include "server/core/call.hpp"
#include "text/tokenizer.hpp"

namespace godwit::server::ollama {

std::vector<Message> read_messages(const Field& messages);

// /api/generate gives a `context` of numbers, which the next request sends back to continue. Here
// they are the tokens of the messages as JSON, since a prompt is made from messages.
Tokens write_context(const std::vector<Message>& messages, const Tokenizer& tokenizer);
std::vector<Message> read_context(const Field& field, const CallContext& context);

}  // namespace godwit::server::ollama
