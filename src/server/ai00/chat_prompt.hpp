#pragma once

#include <string>

#include "godwit/request.hpp"
#include "server/core/json.hpp"

namespace godwit::server::ai00 {

struct Conversation {
  MarkedText prompt;
  std::string replies;  ///< The assistant's earlier words, which penalties start from.
};

/// Writes out a body's `messages`, by its `names` and `template`. Since a template can repeat its
/// parts without end, a prompt of more than `most_bytes` is refused.
Conversation read_conversation(const Field& body, std::size_t most_bytes);

}  // namespace godwit::server::ai00
