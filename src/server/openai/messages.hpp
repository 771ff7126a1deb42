#pragma once

#include <vector>

#include "godwit/chat.hpp"
#include "server/openai/call.hpp"
#include "server/openai/tool_results.hpp"

namespace godwit::server::openai {

/// A chat's `messages`.
std::vector<Message> read_messages(const Field& messages);
/// Adds a response's `input`: a string, or a list of messages, tool calls and their results.
History read_input(const Field& input, History earlier);

/// A chat with no messages yet, from `effort` and from our own fields of the body.
Chat read_chat_settings(const Field& body, const Field& effort, const Context& context);

}  // namespace godwit::server::openai
