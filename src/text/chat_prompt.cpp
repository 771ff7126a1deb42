#include "text/chat_prompt.hpp"

#include <array>

#include "base/error.hpp"
#include "text/message_text.hpp"
#include "text/tool_calls.hpp"

namespace godwit {
namespace {

constexpr const char* kBetweenTurns = "\n\n";

std::string without_crlf(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) plain += text[i];
  }
  return plain;
}

/// No trailing space, since the model generates that as part of its first word.
std::string turn(const std::string& speaker, std::string_view text) {
  return fmt::format("{}:{}{}", speaker, text.empty() ? "" : " ", text);
}

std::string turn(const Message& message, const ChatTemplate& format) {
  std::string text = message.content;
  for (const ToolCall& call : message.tool_calls)
    text += (text.empty() ? "" : "\n") + write_call(call.name, call.arguments);
  text = without_crlf(text);
  const auto from_outside = [&] { return without_tool_results(single_paragraph(text)); };
  switch (message.role) {
    case Role::System: return turn(format.system, single_paragraph(text));
    case Role::User: return turn(format.user, from_outside());
    case Role::Tool:
      return turn(format.user, fmt::format("{}\n{}", kToolResultHeading, from_outside()));
    case Role::Assistant: break;
  }
  // A model knows the usual speakers whatever the template calls them.
  const std::array<std::string_view, 6> speakers{format.system, format.user, format.assistant,
                                                 "System",      "User",      "Assistant"};
  return turn(format.assistant, without_turns(text, speakers));
}

std::string_view effort_hint(Reasoning reasoning) {
  if (reasoning == Reasoning::Low) return " (think a bit)";
  return reasoning == Reasoning::High ? " (think a lot)" : "";
}

std::vector<Message> with_tool_list(const Chat& chat) {
  std::vector<Message> messages = chat.messages;
  const std::string list = describe_tools(chat.tools, chat.tool_choice == ToolChoice::Required);
  if (messages.front().role == Role::System) {
    messages.front().content += "\n" + list;
  } else {
    messages.insert(messages.begin(), {Role::System, list});
  }
  return messages;
}

void check(const Chat& chat, const ChatTemplate& format) {
  if (chat.messages.empty())
    fail(ErrorCode::InvalidArgument, "the chat has no messages. Give at least one.");
  if (chat.ending == Chat::Ending::Continue && chat.messages.back().role != Role::Assistant) {
    fail(ErrorCode::InvalidArgument,
         "only the assistant's message can be continued, but the last one is another's");
  }
  if (chat.tool_choice == ToolChoice::Required && chat.tools.empty())
    fail(ErrorCode::InvalidArgument,
         "a tool call is required, but the chat has no tools. Give one.");
  if (chat.offers_tools() && chat.ending == Chat::Ending::Continue)
    fail(ErrorCode::InvalidArgument, "tools cannot be called in a message that is continued");
  if (chat.reasoning != Reasoning::Off && !format.reasons) {
    fail(ErrorCode::InvalidArgument,
         "reasoning was asked for, but this chat template has none. Turn it off, or use a G1 model "
         "with the template g1.");
  }
  if (chat.reasoning != Reasoning::Off && chat.ending == Chat::Ending::Continue) {
    fail(ErrorCode::InvalidArgument,
         "reasoning comes before an answer, so a continued one can have none. Turn it off.");
  }
}

}  // namespace

ChatPrompt render_chat(const Chat& chat, const ChatTemplate& format) {
  check(chat, format);
  ChatPrompt prompt;
  const auto mark = [&] { prompt.boundaries.push_back(prompt.text.size()); };
  const std::vector<Message> listed =
      chat.offers_tools() ? with_tool_list(chat) : std::vector<Message>();
  const std::vector<Message>& messages = chat.offers_tools() ? listed : chat.messages;
  for (const Message& message : messages) {
    prompt.text += turn(message, format);
    const bool last = &message == &messages.back();
    if (last && chat.ending == Chat::Ending::Continue) break;
    // The next prompt will have this message without the hint.
    const bool hinted =
        last && chat.ending == Chat::Ending::Reply && !effort_hint(chat.reasoning).empty();
    if (hinted) {
      mark();
      prompt.text += effort_hint(chat.reasoning);
    }
    prompt.text += kBetweenTurns;
    if (!hinted) mark();
  }

  if (chat.ending == Chat::Ending::History) prompt.text += turn(format.user, "");
  if (chat.ending == Chat::Ending::Reply) {
    std::string_view tag;
    if (chat.reasoning != Reasoning::Off) {
      prompt.opening = Opening::OpeningTag;
      tag = "<think";
    } else if (format.reasons && format.empty_think_block) {
      prompt.opening = Opening::ClosingTag;
      tag = "<think>\n</think";
    }
    prompt.text += turn(format.assistant, tag);
  }

  if (!format.paragraphs) {
    prompt.turn_ends = {kBetweenTurns};
    return prompt;
  }
  for (const std::string& speaker : {format.user, format.assistant, format.system})
    prompt.turn_ends.push_back(kBetweenTurns + turn(speaker, ""));
  return prompt;
}

}  // namespace godwit
