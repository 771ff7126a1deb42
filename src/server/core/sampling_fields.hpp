#pragma once

#include <string>
#include <vector>

#include "engine/advised_sampling.hpp"
#include "server/core/call.hpp"

// How an answer is sampled and where it ends, in the words of OpenAI, vLLM, llama.cpp and Ollama.

namespace godwit::server {

/// The names that read_sampling() and read_ending() know.
const Names& sampling_names();

/// Call it once the request has its prompt and its constraint. A chat that sets no sampler gets
/// default_sampling().
void read_sampling(const Field& fields, const CallContext& context, Request& request);

/// The server's flags, or else the model's advised settings.
Sampling default_sampling(const SamplingDefaults& defaults, const ModelInfo& model,
                          const ChatTemplate& format, ReplyKind kind);

/// The options that have a number or a flag, as a request would give them.
JsonText write_sampling(const Sampling& sampling);

/// Reads the limit on tokens, which is the least of `limits` or else `otherwise`, and what may end
/// an answer sooner. A limit that is -1 or above the server's means the server's.
void read_ending(const Field& fields, const Field& stop, const std::vector<Field>& limits,
                 int otherwise, const CallContext& context, Request& request);

}  // namespace godwit::server
