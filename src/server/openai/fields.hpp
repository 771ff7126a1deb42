#pragma once

#include <string_view>
#include <vector>

#include "server/openai/endpoints.hpp"

// The fields that several endpoints share.

namespace godwit::server::openai {

/// Reads the sampling options, the stop strings, `n` and the state.
Request read_generation(const Field& body, const CallContext& context);
void read_state(const Field& body, Request& request);
int read_max_tokens(const Field& field, int otherwise, const CallContext& context);

struct Streaming {
  bool on = false;
  bool usage = false;
};

Streaming read_streaming(const Field& body);

/// A string, an array of token ids, or an array of at most `most` of either.
std::vector<Prompt> read_prompts(const Field& field, int most, const CallContext& context);

/// Refuses the field unless it is empty. `why` follows "is not supported".
void refuse_given(const Field& field, std::string_view why);
/// Refuses the field unless it is missing or has this value.
void refuse_unless(const Field& field, std::string_view only);

}  // namespace godwit::server::openai
