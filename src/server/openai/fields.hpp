#pragma once

#include <vector>

#include "server/openai/endpoints.hpp"

// The fields that several endpoints share.

namespace godwit::server::openai {

/// Checks the body's names, and reads `n`, the state, the caches and where an answer ends. `names`
/// are the endpoint's own, and `otherwise` is its usual limit on tokens.
Request read_generation(const Field& body, const Names& names, int otherwise,
                        const CallContext& context);
void read_state(const Field& body, Request& request);

struct Streaming {
  bool on = false;
  bool usage = false;
};

Streaming read_streaming(const Field& body);

/// A string, an array of token ids, or an array of at most `most` of either.
std::vector<Prompt> read_prompts(const Field& field, int most, const CallContext& context);

}  // namespace godwit::server::openai
