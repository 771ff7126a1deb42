#pragma once

#include "server/openai/endpoints.hpp"
#include "server/openai/tool_use.hpp"

namespace godwit::server::openai {

/// Reads what limits the form of an answer: the body's `grammar`, `regex` and tools, and `format`,
/// which is its `response_format` or `text.format`. If the request is a chat, its prompt and its
/// stop strings are set already, and the tools are added to its system turn.
///
/// Each answer's text is to pass through a copy of what it returns.
ToolUse read_constraints(const Field& body, const Field& format, const CallContext& context,
                         Request& request);

}  // namespace godwit::server::openai
