#include "text/chat_prompt.hpp"

#include <array>
#include <span>

#include "base/error.hpp"
#include "text/message_text.hpp"
#include "text/tool_calls.hpp"
#include "text/tool_list.hpp"
#include "text/unicode.hpp"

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

/// Writes messages as turns. Results take the form of the calls that they answer.
class TurnWriter {
 public:
  explicit TurnWriter(const ChatTemplate& format) : format_(format) {}

  /// Removes the messages of one turn from the front.
  std::string take_turn(std::span<const Message>& messages) {
    const Message& first = messages.front();
    std::size_t count = 1;
    while (count < messages.size() && joins(first, messages[count])) ++count;
    const std::span<const Message> taken = messages.first(count);
    messages = messages.subspan(count);
    switch (first.role) {
      case Role::System: return turn(format_.system, single_paragraph(without_crlf(first.content)));
      case Role::User: return turn(format_.user, from_outside(first));
      case Role::Tool: return turn(format_.user, results(taken));
      case Role::Assistant: break;
    }
    // A model knows the usual speakers whatever the template calls them.
    const std::array<std::string_view, 6> speakers{format_.system, format_.user, format_.assistant,
                                                   "System",       "User",       "Assistant"};
    return turn(format_.assistant, without_turns(without_crlf(reply(taken)), speakers));
  }

 private:
  static std::string from_outside(const Message& message) {
    return without_tool_results(single_paragraph(without_crlf(message.content)));
  }

  /// Some APIs make each call of a reply a message of its own.
  [[nodiscard]] bool joins(const Message& first, const Message& next) const {
    if (next.role != first.role) return false;
    if (first.role == Role::Tool) return form_ == CallForm::Tagged;
    return first.role == Role::Assistant && next.content.empty() && !next.tool_calls.empty();
  }

  std::string reply(std::span<const Message> messages) {
    std::string text(trim_end(messages.front().content));
    std::size_t calls = 0;
    for (const Message& message : messages) calls += message.tool_calls.size();
    if (calls > 0) form_ = calls == 1 && text.empty() ? CallForm::Fenced : CallForm::Tagged;
    for (const Message& message : messages) {
      for (const ToolCall& call : message.tool_calls) text += '\n' + write_call(call, form_);
    }
    return text;
  }

  [[nodiscard]] std::string results(std::span<const Message> messages) const {
    if (form_ == CallForm::Fenced)
      return single_paragraph(
          fmt::format("{}\n{}", kToolResultHeading, from_outside(messages.front())));
    std::string text;
    for (const Message& message : messages)
      text += fmt::format("{}\n{}\n{}\n", kToolResultTag, from_outside(message), kToolResultTagEnd);
    return single_paragraph(text);
  }

  const ChatTemplate& format_;
  CallForm form_ = CallForm::Fenced;  ///< Of the latest calls.
};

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
  TurnWriter writer(format);
  for (std::span<const Message> left = chat.offers_tools() ? listed : chat.messages;
       !left.empty();) {
    prompt.text += writer.take_turn(left);
    const bool last = left.empty();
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
