#pragma once

#include <vector>

#include "godwit/chat.hpp"
#include "server/core/chat_history.hpp"
#include "server/openai/endpoints.hpp"

namespace godwit::server::openai {

/// A chat's `messages`.
std::vector<Message> read_messages(const Field& messages);
/// Adds a response's `input`: a string, or a list of messages, tool calls and their results.
ChatHistory read_input(const Field& input, ChatHistory earlier);

/// A chat without messages, from the reasoning effort and `chat_template`.
Chat read_chat_settings(const Field& body, const Field& effort, const CallContext& context);

}  // namespace godwit::server::openai
