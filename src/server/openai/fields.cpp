#include "server/openai/fields.hpp"

#include <fmt/core.h>

#include "server/core/call_limits.hpp"
#include "server/core/sampling_fields.hpp"
#include "server/openai/constraints.hpp"

namespace godwit::server::openai {
namespace {

Prompt read_prompt(const Field& field, const CallContext& context) {
  if (field.is_string()) return field.string();
  if (!field.is_array()) field.expected("a string or an array of token ids");
  return field.tokens(context.model().info().vocabulary);
}

}  // namespace

Request read_generation(const Field& body, const Names& names, int otherwise,
                        const CallContext& context) {
  // Some clients send several, for servers that know only one.
  static const Names limit_names{"max_tokens",        "max_completion_tokens",
                                 "max_output_tokens", "max_new_tokens",
                                 "n_predict",         "num_predict"};
  body.check_names(names + sampling_names() + constraint_names() + limit_names);
  if (const Field prewarm = body["prompt_cache_options"]["prewarm"]; prewarm.boolean_or(false))
    refuse_given(prewarm, ". To only read the prompt, ask for 0 tokens");

  Request request;
  std::vector<Field> limits;
  for (const std::string_view name : limit_names) limits.push_back(body[name]);
  read_ending(body, body["stop"], limits, otherwise, context, request);
  request.n = body["n"].integer_or(1, 1, context.limits().answers);
  request.use_cache = body["cache_prompt"].boolean_or(true);
  request.cache_salt = read_cache_salt(body);
  read_state(body, request);
  return request;
}

void read_state(const Field& body, Request& request) {
  constexpr std::size_t kMostBytes = 1024;
  const std::string id = body["state"].string_or("");
  if (id.size() > kMostBytes) body["state"].expected("the id of a state");
  request.state = state_by_id(id);
}

Streaming read_streaming(const Field& body) {
  const Field options = body["stream_options"];
  options.check_names({"include_usage", "include_obfuscation"});
  return {body["stream"].boolean_or(false), options["include_usage"].boolean_or(false)};
}

std::vector<Prompt> read_prompts(const Field& field, int most, const CallContext& context) {
  if (!field.is_array() || field.item(0).is_number()) return {read_prompt(field, context)};
  const std::vector<Field> items = field.items();
  if (items.empty() || std::ssize(items) > most)
    field.refuse(fmt::format("must have 1 to {} items, not {}", most, items.size()),
                 "invalid_value");
  std::vector<Prompt> prompts;
  prompts.reserve(items.size());
  for (const Field& item : items) prompts.push_back(read_prompt(item, context));
  return prompts;
}

}  // namespace godwit::server::openai
