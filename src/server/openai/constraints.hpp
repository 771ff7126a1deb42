#pragma once

#include "server/openai/call.hpp"

namespace godwit::server::openai {

/// Reads what limits the form of an answer: the body's `grammar` and tools, and `format`, which is
/// its `response_format` or `text.format`. Only plain text is served, and the rest is refused.
void read_constraints(const Field& body, const Field& format);

/// Reads a message's tool calls, or the result of one. Both are refused.
void read_tool_use(const Field& message);

}  // namespace godwit::server::openai
