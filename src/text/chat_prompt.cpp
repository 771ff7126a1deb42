#include "text/chat_prompt.hpp"

#include <array>

#include "base/error.hpp"
#include "text/message_text.hpp"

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

/// With no space at its end: the model writes that as part of its first word.
std::string turn(const std::string& speaker, std::string_view text) {
  return fmt::format("{}:{}{}", speaker, text.empty() ? "" : " ", text);
}

std::string turn(const Message& message, const ChatTemplate& format) {
  const std::string text = without_crlf(message.content);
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

void check(const Chat& chat, const ChatTemplate& format) {
  if (chat.messages.empty())
    fail(ErrorCode::InvalidArgument, "the chat has no messages. Give at least one.");
  if (chat.ending == Chat::Ending::Continue && chat.messages.back().role != Role::Assistant) {
    fail(ErrorCode::InvalidArgument,
         "only the assistant's message can be continued, but the last one is another's");
  }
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
  for (const Message& message : chat.messages) {
    prompt.text += turn(message, format);
    const bool last = &message == &chat.messages.back();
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
