#include "server/anthropic/messages.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/anthropic/message_writer.hpp"
#include "server/anthropic/schemas.hpp"
#include "server/core/call_limits.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/chat_history.hpp"
#include "server/core/sampling_fields.hpp"

namespace godwit::server::anthropic {
namespace {

/// Reads the system prompt and the messages.
class ConversationReader {
 public:
  explicit ConversationReader(const Field& body)
      : history_({}, body["messages"]), marks_cache_(body["cache_control"]) {
    if (std::string system = text_of(body["system"]); !system.empty())
      history_.add({Role::System, std::move(system)});
    const Field messages = body["messages"];
    if (!messages.is_array() || messages.empty()) messages.expected("an array of messages");
    for (const Field& message : messages.items()) read_message(message);
  }

  std::vector<Message> finish() { return history_.finish().messages; }
  [[nodiscard]] bool marks_cache() const { return marks_cache_; }

 private:
  void check_block(const Field& block, const Names& names) {
    block.check_names(names + Names{"type", "cache_control"});
    if (block["cache_control"]) marks_cache_ = true;
  }

  const std::string& text_of_block(const Field& block) {
    const std::string& type = block["type"].string();
    if (type == "tool_reference") {
      check_block(block, {"tool_name"});
      return block["tool_name"].string();
    }
    if (type != "text") {
      block.refuse(fmt::format("has the type {}, but this model reads only text", quote(type)),
                   "unsupported_value");
    }
    check_block(block, {"text", "citations"});
    return block["text"].string();
  }

  std::string text_of(const Field& content) {
    if (content.is_string()) return content.string();
    std::string text;
    for (const Field& block : content.items()) text += text_of_block(block);
    return text;
  }

  void read_message(const Field& message) {
    message.check_names({"role", "content"});
    Message result{
        std::array{Role::User, Role::Assistant,
                   Role::System}[message["role"].one_of({"user", "assistant", "system"})]};
    const Field content = message["content"];
    if (content.is_string()) return history_.add({result.role, content.string()});
    if (!content.is_array()) content.expected("a string or an array of blocks");

    std::vector<std::string> ids;
    bool has_results = false;
    for (const Field& block : content.items()) {
      const std::string& type = block["type"].string();
      if (type == "tool_use" && result.role == Role::Assistant) {
        check_block(block, {"id", "name", "input", "caller"});
        ids.push_back(block["id"].string_or(""));
        result.tool_calls.push_back(read_tool_call(block["name"], block["input"]));
      } else if (type == "tool_result" && result.role == Role::User) {
        check_block(block, {"tool_use_id", "content", "is_error"});
        history_.add_result(text_of(block["content"]), block["tool_use_id"]);
        has_results = true;
      } else if (type != "thinking" && type != "redacted_thinking") {
        // The models are trained on histories without reasoning.
        result.content += text_of_block(block);
      }
    }
    if (!has_results || !result.content.empty()) history_.add(std::move(result), ids);
  }

  ChatHistoryBuilder history_;
  bool marks_cache_;
};

std::optional<Tool> read_tool(const Field& tool) {
  if (tool["type"].string_or("custom") != "custom") return std::nullopt;
  tool.check_names({"type", "name", "description", "input_schema", "strict", "cache_control"});
  return tool_of(tool, tool["input_schema"]);
}

void read_tool_choice(const Field& choice, Chat& chat) {
  using enum ToolChoice;
  if (!choice) return;
  choice.check_names({"type", "name", "disable_parallel_tool_use"});
  chat.tool_choice = std::array{Auto, None, Required,
                                Required}[choice["type"].one_of({"auto", "none", "any", "tool"})];
  chat.parallel_tool_calls = !choice["disable_parallel_tool_use"].boolean_or(false);
  if (choice["type"].string() == "tool") {
    chat.allowed_tools = {tool_name(choice["name"], chat)};
    chat.parallel_tool_calls = false;
  }
  if (chat.tool_choice == Required && chat.tools.empty())
    choice.refuse("asks for a call, but there is no tool with an input_schema", "invalid_value");
}

struct Conversation {
  Chat chat;
  bool marks_cache = false;
};

Conversation read_conversation(const Field& body, const CallContext& context) {
  body.check_names(message_schema().field_names() + sampling_names() + chat_setting_names());
  Chat chat = read_chat_settings(body, context);
  ConversationReader reader(body);
  chat.messages = reader.finish();
  chat.tools = read_tools(body["tools"], read_tool);
  read_tool_choice(body["tool_choice"], chat);
  // A last message of the assistant's is the start of the reply, which is then text.
  if (const Message& last = chat.messages.back();
      last.role == Role::Assistant && last.tool_calls.empty()) {
    continue_last_message(chat);
    if (chat.tool_choice == ToolChoice::Auto) chat.tool_choice = ToolChoice::None;
  }
  return {std::move(chat), reader.marks_cache()};
}

std::optional<AnswerFormat> read_format(const Field& body) {
  const Field config = body["output_config"];
  config.check_names({"format", "effort"});
  const Field format = config["format"] ? config["format"] : body["output_format"];
  if (!format) return std::nullopt;
  format.check_names({"type", "schema", "strict"});
  refuse_unless(format["type"], "json_schema");
  if (!format["schema"]) format["schema"].expected("a JSON Schema");
  return schema_format(format["schema"], format["strict"].boolean_or(false), format);
}

}  // namespace

Call read_messages(const Field& body, const CallContext& context) {
  Conversation conversation = read_conversation(body, context);
  Request request;
  request.prompt = std::move(conversation.chat);
  request.cache_salt = read_cache_salt(body);
  read_ending(body, body["stop_sequences"], {body["max_tokens"]}, Field::kMostInt, context,
              request);
  std::optional<AnswerFormat> format = read_format(body);
  const bool has_format = format.has_value();
  constrain_answer(std::move(format), context, request);
  if (has_format) request.stop.clear();  // Anthropic promises that such an answer parses.
  read_sampling(body, context, request);

  const MessagePlan plan{context.model().name(), request.stop, conversation.marks_cache};
  Call call;
  call.requests.push_back(std::move(request));
  if (body["stream"].boolean_or(false)) {
    call.writer = make_message_writer(plan);
  } else {
    call.render = [plan](const std::vector<Completed>& completed) {
      return write_message(plan, completed.front().result);
    };
  }
  return call;
}

JsonText count_tokens(const Field& body, const CallContext& context) {
  return object(
      {{"input_tokens", tokens_of(read_conversation(body, context).chat, context).size()}});
}

}  // namespace godwit::server::anthropic
