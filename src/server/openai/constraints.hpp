#pragma once

#include "server/openai/endpoints.hpp"

namespace godwit::server::openai {

/// The names that vLLM and llama.cpp give to structured output, which read_constraints() knows too.
const Names& constraint_names();

/// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
void read_chat_tools(const Field& body, Chat& chat);

/// Reads the options for structured output: the body's `grammar` and `regex`, and `format`, which
/// is its `response_format` or `text.format`. Set the request's prompt and stop strings first.
void read_constraints(const Field& body, const Field& format, const CallContext& context,
                      Request& request);

}  // namespace godwit::server::openai
