#pragma once

#include <optional>
#include <string>

#include "godwit/jobs/conversation.hpp"

// Changes to a conversation between its turns. None may be made while a turn runs.

namespace godwit::jobs {

/// Takes back the last question with any reply, or the last message that was appended, and returns
/// it. Returns nothing if only the opening is left.
std::optional<Message> undo(Conversation& conversation);

/// The system message that begins the opening, or an empty string.
std::string system_prompt(const Conversation& conversation);
/// An empty text removes it. The other messages stay.
void set_system_prompt(Conversation& conversation, std::string text);

/// The request whose state covers the conversation and then this message.
Request prefill_with(const Conversation& conversation, const Message& message,
                     const ChatTemplate& format);
/// Adds a message that gets no reply. `state` is what the request from prefill_with() left.
void append(Conversation& conversation, Message message, const ChatTemplate& format,
            const ModelState& state);

}  // namespace godwit::jobs
