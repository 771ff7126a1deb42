#pragma once

#include "server/openai/endpoints.hpp"

namespace godwit::server::openai {

/// Reads the options for structured output: the body's `grammar`, `regex` and tools, and `format`,
/// which is its `response_format` or `text.format`. Set the request's prompt and stop strings
/// first.
void read_constraints(const Field& body, const Field& format, const CallContext& context,
                      Request& request);

}  // namespace godwit::server::openai
