#pragma once

#include <string>

#include "server/core/call.hpp"

namespace godwit::server::ai00 {

// The routes under /api/oai.
Call read_chat(const Field& body, const CallContext& context);
Call read_completion(const Field& body, const CallContext& context);
Call read_chooses(const Field& body, const CallContext& context);
Call read_states(const Field& body, const CallContext& context);
Call read_embeds(const Field& body, const CallContext& context);
Call read_embeddings(const Field& body, const CallContext& context);

/// Notes the fields that none of those routes knows. As in ai00, no name is refused.
void pass_over_unknown_fields(const Field& body);

/// A request for this prompt, starting from the body's `state`. A new state is registered.
Request request_for(MarkedText prompt, const Field& body, const CallContext& context);
/// Concatenates a list of strings.
std::string joined(const Field& list);

/// The `model` of a response.
JsonText model_json(const CallContext& context);
/// The token that stands in for an empty prompt is not counted.
JsonText usage_json(const Outcome& outcome, bool empty_prompt);
/// The body of an error response.
std::string explain(const http::Refusal& refusal);

}  // namespace godwit::server::ai00
