#pragma once

#include "godwit/chat.hpp"
#include "server/core/chat_history.hpp"
#include "server/openai/endpoints.hpp"

namespace godwit::server::openai {

/// A chat's `messages`, with its settings, its tools and how its prompt ends.
Chat read_conversation(const Field& body, const CallContext& context);
/// The text of a chat's `prediction`, which may be absent.
std::string read_prediction(const Field& prediction);
/// Adds a response's `input`: a string, or a list of messages, tool calls and their results.
ChatHistory read_input(const Field& input, ChatHistory earlier, const CallContext& context);

}  // namespace godwit::server::openai
