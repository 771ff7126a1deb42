#include "server/openai/fields.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/quote.hpp"
#include "engine/sampling_options.hpp"
#include "server/core/call_limits.hpp"

namespace godwit::server::openai {
namespace {

Sampling read_sampling(const Field& body, int vocabulary) {
  if (const Field penalty = body["repetition_penalty"]; penalty.number_or(1) != 1) {
    penalty.refuse("is not supported. Use presence_penalty and frequency_penalty",
                   "unsupported_parameter");
  }
  Sampling sampling;
  for_each_sampling_option(sampling, [&](const SamplingOption& option, auto& target) {
    const Field field = body[option.name];
    if (!field) return;
    const SamplingOption::Range range = option.http_range.value_or(option.range);
    const auto number = [&](const Field& value) {
      return value.number(static_cast<float>(range.least), static_cast<float>(range.most));
    };
    Overloads{
        [&](float& value) { value = number(field); },
        [&](std::optional<float>& value) { value = number(field); },
        [&](bool& value) { value = field.boolean(); },
        [&](int& value) {
          value =
              std::max(field.integer(static_cast<int>(range.least), static_cast<int>(range.most)),
                       static_cast<int>(option.range.least));
        },
        [&](LogitBias& bias) {
          bias = field.token_numbers(vocabulary, static_cast<float>(range.most));
        },
        [&](std::optional<Mirostat>& mirostat) {
          field.allow_only({"tau", "rate"});
          mirostat.emplace();
          if (field["tau"]) mirostat->tau = number(field["tau"]);
          if (field["rate"]) mirostat->rate = number(field["rate"]);
        },
        [&](Seed& seed) { seed = field.bits(); },
    }(target);
  });
  return sampling;
}

std::vector<std::string> read_stops(const Field& field) {
  constexpr std::size_t kMostBytes = 16 << 10;
  std::vector<std::string> stops;
  std::size_t bytes = 0;
  for (const Field& stop : field.list()) {
    bytes += stop.string().size();
    if (bytes > kMostBytes)
      field.refuse(fmt::format("may have {} bytes in all", kMostBytes), "invalid_value");
    if (!stop.empty()) stops.push_back(stop.string());
  }
  return stops;
}

Prompt read_prompt(const Field& field, const CallContext& context) {
  if (field.is_string()) return field.string();
  if (!field.is_array()) field.expected("a string or an array of token ids");
  return field.tokens(context.model().info().vocabulary);
}

}  // namespace

Request read_generation(const Field& body, const CallContext& context) {
  if (const Field prewarm = body["prompt_cache_options"]["prewarm"]; prewarm.boolean_or(false))
    refuse_given(prewarm, ". To only read the prompt, ask for 0 tokens");

  Request request;
  request.sampling = read_sampling(body, context.model().info().vocabulary);
  request.n = body["n"].integer_or(1, 1, context.limits().answers);
  request.stop = read_stops(body["stop"]);
  request.ignore_end_of_text = body["ignore_eos"].boolean_or(false);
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

int read_max_tokens(const Field& field, int otherwise, const CallContext& context) {
  const int most = context.limits().max_tokens;
  return field.integer_or(std::min(otherwise, most), 0, most);
}

Streaming read_streaming(const Field& body) {
  const Field options = body["stream_options"];
  options.allow_only({"include_usage", "include_obfuscation"});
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

void refuse_given(const Field& field, std::string_view why) {
  if (!field.empty()) field.refuse(fmt::format("is not supported{}", why), "unsupported_parameter");
}

void refuse_unless(const Field& field, std::string_view only) {
  if (field && field.string() != only) {
    field.refuse(fmt::format("is supported only as \"{}\", not as {}", only, quote(field.string())),
                 "unsupported_value");
  }
}

}  // namespace godwit::server::openai
