#pragma once

#include <optional>

#include "godwit/grammar.hpp"

namespace godwit {

/// As constrain(), but without `answer` the reply's text is free, and only the chat's tool calls
/// are constrained. Engine::submit() does this for a chat that has tools and no constraint.
void constrain_reply(Request& request, const Model& model, std::optional<Grammar> answer);

}  // namespace godwit
