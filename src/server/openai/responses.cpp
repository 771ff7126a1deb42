#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/sampling_fields.hpp"
#include "server/openai/constraints.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/messages.hpp"
#include "server/openai/response_writer.hpp"
#include "server/openai/schemas.hpp"

namespace godwit::server::openai {
namespace {

void refuse_unsupported(const Field& body) {
  if (const Field background = body["background"]; background.boolean_or(false))
    refuse_given(background, ". Wait for the response, or stream it");
  refuse_given(body["conversation"], ". Use previous_response_id");
  for (const char* name : {"prompt", "moderation", "background_options"})
    refuse_given(body[name], "");
  if (const Field n = body["n"]; n.integer_or(1) != 1)
    refuse_given(n, ": a response is one answer");
  body["text"].check_names({"format", "verbosity"});
  body["context_management"].pass_over();  // The context has no end, and so needs no compaction.
}

StoredResponse read_previous(const Field& field, const CallContext& context) {
  const std::string id = field.string_or("");
  if (id.empty()) return {};
  std::optional<StoredResponse> previous;
  if (context.responses != nullptr) previous = context.responses->find(context.caller.tenant, id);
  if (!previous) {
    field.refuse(
        fmt::format("{} was not stored, or is no longer. Send the whole conversation", quote(id)),
        "previous_response_not_found");
  }
  if (previous->identity.lock() != context.served->states()) previous->state.reset();
  return std::move(*previous);
}

/// The other values of `include` concern hosted tools and hidden reasoning, which never occur here.
bool wants_log_probs(const Field& body) {
  bool wanted = body["top_logprobs"].integer_or(0) > 0;
  for (const Field& name : body["include"].items())
    wanted |= name.string() == "message.output_text.logprobs";
  return wanted;
}

std::map<std::string, Members> namespaced_tools(const Field& list) {
  std::map<std::string, Members> tools;
  if (list.empty()) return tools;
  for (const Field& item : list.items()) {
    if (!is_namespace(item)) continue;
    for (const Field& tool : item["tools"].items()) {
      const std::string name = tool["name"].string_or("");
      tools[qualified_name(item["name"], name)] = {{"name", name},
                                                   {"namespace", item["name"].string()}};
    }
  }
  return tools;
}

Members repeat_settings(const Field& body, const Request& request, const CallContext& context) {
  const auto given = [](const Field& field, const JsonText& otherwise = nullptr) {
    return field ? JsonText::of(field.json()) : otherwise;
  };
  Members metadata;
  const auto labels = body["metadata"].members();
  metadata.reserve(labels.size());
  for (const auto& [key, value] : labels) metadata.emplace_back(key, given(value));
  // The input is never cut: one that is over the limit is refused.
  const Field truncation = body["truncation"];
  if (truncation) std::ignore = truncation.one_of({"auto", "disabled"});
  const Field reasoning = body["reasoning"];
  const Field effort = reasoning.is_object() ? reasoning["effort"] : body["reasoning_effort"];
  return {
      {"model", context.model().name()},
      {"instructions", text_or_null(body["instructions"].string_or(""))},
      {"previous_response_id", text_or_null(body["previous_response_id"].string_or(""))},
      {"max_output_tokens", given(body["max_output_tokens"])},
      {"temperature", request.sampling.temperature},
      {"top_p", request.sampling.top_p},
      {"top_logprobs", request.log_probs.value_or(0)},
      {"reasoning", object({{"effort", given(effort)}, {"summary", nullptr}})},
      {"text", object({{"format", given(body["text"]["format"], object({{"type", "text"}}))}})},
      {"tools", body["tools"].empty() ? array({}) : given(body["tools"])},
      {"tool_choice", body["tool_choice"].empty() ? "auto" : given(body["tool_choice"])},
      {"parallel_tool_calls", body["parallel_tool_calls"].boolean_or(true)},
      {"truncation", "disabled"},
      {"background", false},
      {"store", request.keep_state},
      {"metadata", metadata},
  };
}

/// Returns a request for the state before the reply. The next prompt will have the reply without
/// its reasoning, and a tool call in canonical form, so the state after the reply would not match
/// it.
Request keep_history_instead(Request& request) {
  Chat history = std::get<Chat>(request.prompt);
  history.ending = Chat::Ending::History;
  return {.prompt = std::move(history),
          .max_tokens = 0,
          .state = request.state,
          .shortcut = request.shortcut,
          .keep_state = std::exchange(request.keep_state, false),
          .use_cache = request.use_cache,
          .cache_salt = request.cache_salt};
}

}  // namespace

Call read_response(const Field& body, const CallContext& context) {
  Request request = read_generation(body, response_schema().field_names() + chat_setting_names(),
                                    Field::kMostInt, context);
  refuse_unsupported(body);

  ResponsePlan plan;
  if (wants_log_probs(body)) {
    request.log_probs = body["top_logprobs"].integer_or(0, 0, Request::kMostAlternatives);
    plan.token_format.emplace(context.model());
  }
  if (body["store"].boolean_or(true)) plan.store = context.responses;
  plan.tenant = context.caller.tenant;
  request.keep_state = plan.store != nullptr;

  StoredResponse previous = read_previous(body["previous_response_id"], context);
  request.shortcut = previous.state;
  plan.record = {.history = read_input(body["input"], std::move(previous.history), context),
                 .identity = context.served->states()};
  if (plan.record.history.messages.empty())
    body["input"].refuse("must hold at least one message", "missing_required_parameter");

  Chat chat = read_chat_settings(body, context);
  read_chat_tools(body, chat);
  plan.namespaced = namespaced_tools(body["tools"]);
  chat.messages = plan.record.history.messages;
  if (const std::string text = body["instructions"].string_or(""); !text.empty())
    chat.messages.insert(chat.messages.begin(), {Role::System, text});
  const ChatTemplate format = chat.format.value_or(context.model().chat_template());
  const bool has_think_block =
      chat.reasoning != Reasoning::Off || (format.reasons && format.empty_think_block);
  request.prompt = std::move(chat);
  read_constraints(body, body["text"]["format"], context, request);
  read_sampling(body, context, request);
  plan.settings = repeat_settings(body, request, context);

  Call call;
  // A short body may continue a long conversation, of which the plan has a copy.
  for (const Message& message : plan.record.history.messages)
    call.held_bytes += sizeof message + message.content.size();
  call.requests.push_back(std::move(request));
  if (plan.store != nullptr && (has_think_block || !body["tools"].empty()))
    call.requests.push_back(keep_history_instead(call.requests.front()));
  if (read_streaming(body).on) {
    call.writer = std::make_unique<ResponseWriter>(std::move(plan));
  } else {
    const auto writer = std::make_shared<ResponseWriter>(std::move(plan));
    call.render = [writer](std::vector<Completed> completed) {
      return writer->whole(std::move(completed));
    };
  }
  return call;
}

}  // namespace godwit::server::openai
