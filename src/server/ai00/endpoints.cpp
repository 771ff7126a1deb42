#include "server/ai00/endpoints.hpp"

#include <fmt/format.h>

#include "server/ai00/paths.hpp"
#include "server/ai00/states.hpp"
#include "server/core/call_limits.hpp"

namespace godwit::server::ai00 {
namespace {

constexpr std::size_t kMostIdBytes = 256;

ModelState inline_state(const Model& model, const Field& field) {
  ForeignState state;
  for (const Field& size : field["shape"].items()) state.shape.push_back(size.integer());
  state.values = field["data"].floats();
  return import_state(model, state);
}

ModelState file_state(const Field& path, const CallContext& context) {
  if (const auto& refusal = context.caller.admin_refusal) {
    throw http::Refusal(
        403, fmt::format("only an administrator may name a state file: {}", refusal->what()));
  }
  return read_state_file(context.model(),
                         path_in(context.settings.admin.model_root, path.string()));
}

std::optional<ModelState> requested_state(const Field& field, const CallContext& context) {
  if (!field || field.is_string()) return context.resolve_state(state_by_id(field.string_or("")));
  if (!field.is_object() || !(field["data"] || field["path"]))
    field.expected("an id, {name, id, data, shape} or {name, id, path}");
  const std::string id = field["id"].string_or("");
  if (id.size() > kMostIdBytes) field["id"].expected("a UUID");
  ModelState state =
      field["data"] ? inline_state(context.model(), field) : file_state(field["path"], context);
  const StateChoice named = state_by_id(id);
  const auto* key = std::get_if<std::string>(&named);
  if (key == nullptr) return state;
  if (context.has_stored_state(*key))
    throw http::Refusal(409, "state.id is that of a stored state. Choose another.");
  if (!context.served->states()->add_evictable({*key, "", state}, context.caller.tenant))
    throw http::Refusal(403, "state.id is that of a configured state. Choose another.");
  return state;
}

std::string_view status_name(int status) {
  switch (status) {
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 408: return "Request Timeout";
    case 409: return "Conflict";
    case 413: return "Payload Too Large";
    case 429: return "Too Many Requests";
    case 503: return "Service Unavailable";
    case 504: return "Gateway Timeout";
    default: return status < 500 ? "Client Error" : "Internal Server Error";
  }
}

}  // namespace

void pass_over_unknown_fields(const Field& body) {
  const server::Names nucleus{"temperature", "top_k", "top_p"};
  body.pass_over_others(nucleus + server::Names{"bias",
                                                "bnf_schema",
                                                "cache_salt",
                                                "calibrate",
                                                "choices",
                                                "embed_layer",
                                                "head",
                                                "instruction",
                                                "input",
                                                "layer",
                                                "logit_bias",
                                                "max_tokens",
                                                "messages",
                                                "model",
                                                "names",
                                                "prefix",
                                                "prompt",
                                                "sampler",
                                                "sampler_override",
                                                "state",
                                                "stop",
                                                "stream",
                                                "template"});
  for (const char* sampler : {"sampler", "sampler_override"}) {
    body[sampler].pass_over_others(nucleus + server::Names{"frequency_penalty", "learning_rate",
                                                           "penalty_decay", "presence_penalty",
                                                           "rate", "tau", "type"});
  }
  for (const Field& message : body["messages"].list())
    message.pass_over_others({"content", "role"});
  body["template"].pass_over_others({"prefix", "record", "sep"});
  body["state"].pass_over_others({"data", "id", "name", "path", "shape"});
}

Request request_for(MarkedText prompt, const Field& body, const CallContext& context) {
  Request request;
  request.cache_salt = read_cache_salt(body);
  if (prompt.text.empty()) {
    request.prompt = Tokens{0};
  } else {
    request.prompt = std::move(prompt);
  }
  try {
    if (const auto state = requested_state(body["state"], context)) request.state = *state;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    throw http::Refusal(400, fmt::format("state is refused: {}", error.what()), "state");
  }
  return request;
}

JsonText model_json(const CallContext& context) {
  const std::string& name = context.served->settings().name;
  if (name.empty()) return context.model().name();
  return context.caller.admin_refusal
             ? public_path(context.settings.admin.model_root, name).string()
             : name;
}

std::string joined(const Field& list) {
  std::string text;
  for (const Field& item : list.list()) text += item.string();
  return text;
}

JsonText usage_json(const Outcome& outcome, bool empty_prompt) {
  constexpr std::int64_t kNanos = 1'000'000'000;
  const std::int64_t prompt = empty_prompt ? 0 : outcome.usage.prompt_tokens;
  const std::int64_t completion = outcome.usage.generated_tokens;
  const auto nanos = static_cast<std::int64_t>(outcome.timings.generation * kNanos);
  return object({{"prompt", prompt},
                 {"completion", completion},
                 {"total", prompt + completion},
                 {"duration", object({{"secs", nanos / kNanos}, {"nanos", nanos % kNanos}})}});
}

std::string explain(const http::Refusal& refusal) {
  const JsonText error = object({{"code", refusal.status()},
                                 {"name", status_name(refusal.status())},
                                 {"brief", refusal.what()},
                                 {"cause", refusal.what()}});
  return object({{"error", error}}).text();
}

}  // namespace godwit::server::ai00
