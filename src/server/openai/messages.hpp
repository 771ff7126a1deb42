#pragma once

#include <vector>

#include "godwit/chat.hpp"
#include "server/openai/call.hpp"

namespace godwit::server::openai {

/// A message of a chat, or of a response's input.
Message read_message(const Field& message);
/// An item of a response's input: a message, a tool call, or the result of one.
Message read_item(const Field& item);

/// A chat with no messages yet, from `effort` and from our own fields of the body.
Chat read_chat_settings(const Field& body, const Field& effort, const Context& context);

}  // namespace godwit::server::openai
