#include <nlohmann/json.hpp>

#include "api/model_parts.hpp"
#include "server/core/call_limits.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/sampling_fields.hpp"
#include "server/ollama/endpoints.hpp"
#include "server/ollama/messages.hpp"
#include "server/ollama/reply_writer.hpp"
#include "server/ollama/schemas.hpp"

namespace godwit::server::ollama {
namespace {

std::optional<AnswerFormat> read_format(const Field& format) {
  if (format.empty()) return std::nullopt;
  if (format.is_object()) return schema_format(format, false, format);
  if (!format.is_string() || format.string() != "json")
    format.expected("\"json\" or a JSON Schema");
  return schema_format({nullptr, ""}, false, format);
}

void read_options(const Field& body, const CallContext& context, Request& request) {
  const Field options = body["options"];
  // The rest are for loading a model and for its window, of which RWKV has none.
  options.check_names(sampling_names() + Names{"stop", "num_predict", "num_ctx", "num_keep",
                                               "num_batch", "num_gpu", "num_thread", "main_gpu",
                                               "use_mmap", "use_mlock", "numa", "low_vram"});
  // -2 fills the window.
  const Field limit = options["num_predict"];
  const bool unlimited = limit.is_number() && limit.json() == -2;
  read_ending(options, options["stop"], unlimited ? std::vector<Field>() : std::vector{limit},
              Field::kMostInt, context, request);
  request.cache_salt = read_cache_salt(body);
  constrain_answer(read_format(body["format"]), context, request);
  read_sampling(options, context, request);
}

/// Without a prompt, the call only asks for the model to be loaded.
Call generation_call(const Field& body, std::optional<Prompt> prompt, ReplyPlan plan,
                     const CallContext& context) {
  Call call;
  plan.model = context.model().name();
  if (prompt) {
    Request& request = call.requests.emplace_back(Request{.prompt = std::move(*prompt)});
    read_options(body, context, request);
    if (body["logprobs"].boolean_or(false)) {
      request.log_probs = body["top_logprobs"].integer_or(0, 0, Request::kMostAlternatives);
      plan.token_format.emplace(context.model());
    }
  }
  for (const Message& message : plan.history) call.held_bytes += message.content.size();
  if (body["stream"].boolean_or(true)) {
    call.writer = make_reply_writer(std::move(plan));
  } else {
    call.render = [plan = std::move(plan)](const std::vector<Completed>& completed) {
      return write_reply(plan, completed.empty() ? Result() : completed.front().result);
    };
  }
  return call;
}

}  // namespace

Call read_chat(const Field& body, const CallContext& context) {
  body.check_names(chat_schema().field_names() + chat_setting_names());
  Chat chat = read_chat_settings(body, context);
  chat.messages = read_messages(body["messages"]);
  chat.tools = read_tools(body["tools"], read_function);
  if (chat.messages.empty()) return generation_call(body, std::nullopt, {.is_chat = true}, context);
  // A last message of the assistant's is the start of the reply, which is then text.
  if (const Message& last = chat.messages.back();
      last.role == Role::Assistant && last.tool_calls.empty()) {
    continue_last_message(chat);
    chat.tool_choice = ToolChoice::None;
  }
  return generation_call(body, std::move(chat), {.is_chat = true}, context);
}

Call read_generate(const Field& body, const CallContext& context) {
  body.check_names(generate_schema().field_names() + chat_setting_names());
  refuse_given(body["images"], ": this model reads only text");
  refuse_given(body["suffix"], ": RWKV models write only after their prompt");
  refuse_given(body["template"], ". Write the whole prompt, and set raw");
  const std::string prompt = body["prompt"].string_or("");
  if (prompt.empty()) return generation_call(body, std::nullopt, {}, context);
  if (body["raw"].boolean_or(false)) {
    for (const char* name : {"system", "context"}) refuse_given(body[name], " with raw");
    return generation_call(body, prompt, {}, context);
  }

  Chat chat = read_chat_settings(body, context);
  chat.messages = read_context(body["context"], context);
  if (const std::string system = body["system"].string_or(""); !system.empty()) {
    std::erase_if(chat.messages, [](const Message& one) { return one.role == Role::System; });
    chat.messages.insert(chat.messages.begin(), {Role::System, system});
  }
  chat.messages.push_back({Role::User, prompt});
  ReplyPlan plan{.history = chat.messages, .tokenizer = context.model().parts().tokenizer};
  return generation_call(body, std::move(chat), std::move(plan), context);
}

}  // namespace godwit::server::ollama
