#include "server/core/embedding_fields.hpp"
#include "server/ollama/endpoints.hpp"
#include "server/ollama/reply_writer.hpp"
#include "server/ollama/schemas.hpp"

namespace godwit::server::ollama {
namespace {

/// As at Ollama, no input only asks for the model to be loaded.
Call embedding_call(const Field& body, const Field& input) {
  Call call;
  if (input.empty()) return call;
  for (const Field& text : input.list()) {
    if (text.string().empty())
      text.refuse("is empty, and so has nothing to embed", "invalid_value");
    call.prompts.emplace_back(text.string());
  }
  call.requests.emplace_back().embedding = read_embedding_options(body);
  return call;
}

}  // namespace

Call read_embed(const Field& body, const CallContext& context) {
  body.check_names(embed_schema().field_names());
  Call call = embedding_call(body, body["input"]);
  call.render = [shape = read_vector_shape(body, context),
                 name = context.model().name()](std::vector<Completed> completed) {
    Items vectors;
    std::int64_t tokens = 0;
    double seconds = 0;
    for (Completed& one : completed) {
      vectors.push_back(JsonText::floats(shape.of(one)));
      const Outcome& outcome = one.result.outcome;
      tokens += outcome.usage.prompt_tokens;
      seconds = std::max(seconds, outcome.timings.queued + outcome.timings.prompt);
    }
    return object({{"model", name},
                   {"embeddings", vectors},
                   {"total_duration", nanoseconds(seconds)},
                   {"load_duration", 0},
                   {"prompt_eval_count", tokens}});
  };
  return call;
}

Call read_embeddings(const Field& body, const CallContext& context) {
  body.check_names({"model", "prompt", "dimensions", "normalize", "head", "instruction", "options",
                    "keep_alive"});
  const Field prompt = body["prompt"];
  if (prompt && !prompt.is_string()) prompt.expected("a string");
  Call call = embedding_call(body, prompt);
  call.render = [shape = read_vector_shape(body, context)](std::vector<Completed> completed) {
    return object(
        {{"embedding", completed.empty() ? array({}) : JsonText::floats(shape.of(completed[0]))}});
  };
  return call;
}

}  // namespace godwit::server::ollama
