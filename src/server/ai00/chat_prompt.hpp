#pragma once

#include <string>

#include "godwit/request.hpp"
#include "server/core/json.hpp"

namespace godwit::server::ai00 {

struct Conversation {
  MarkedText prompt;
  std::string replies;  ///< The assistant's earlier replies, which seed the penalties.
};

/// Renders a body's `messages` with its `names` and `template`. A template can multiply the size of
/// its input, so a prompt of more than `most_bytes` is refused.
Conversation read_conversation(const Field& body, std::size_t most_bytes);

}  // namespace godwit::server::ai00
