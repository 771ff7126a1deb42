#include "text/chat_prompt.hpp"

#include <algorithm>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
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

/// With no space at its end: the model writes that as part of its first word.
std::string turn(const std::string& speaker, std::string_view text) {
  return fmt::format("{}:{}{}", speaker, text.empty() ? "" : " ", text);
}

std::string turn(const Message& message, const ChatTemplate& format) {
  const std::string text = without_crlf(message.content);
  switch (message.role) {
    case Role::System: return turn(format.system, single_paragraph(text));
    case Role::User: return turn(format.user, single_paragraph(text));
    case Role::Tool: return turn(format.user, "Function output:\n" + single_paragraph(text));
    case Role::Assistant: break;
  }
  return turn(format.assistant, trim_end(trim_start(text)));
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

ChatTemplate ChatTemplate::named(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower == "world") return world();
  if (lower == "g1") return g1();
  if (lower == "raven") return raven();
  fail(ErrorCode::InvalidArgument, "there is no chat template {}. Use world, g1 or raven.",
       quote(name));
}

ChatTemplate guess_chat_template(std::string_view model_name, bool pile_vocabulary) {
  if (pile_vocabulary) return ChatTemplate::raven();
  // As in rwkv7-g1a-0.1b, RWKV7_G0_7.2B and rwkv7-0.1B-g1.
  const std::string name = "-" + lower_case(model_name);
  for (std::size_t at = 0; at + 2 < name.size(); ++at) {
    const std::string_view word = std::string_view(name).substr(at + 1, 2);
    if ((word == "g0" || word == "g1") && (name[at] < 'a' || name[at] > 'z'))
      return ChatTemplate::g1();
  }
  return ChatTemplate::world();
}

std::string single_paragraph(std::string_view text) {
  std::string_view rest = trim_end(trim_start(text));
  std::string paragraph;
  for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
    paragraph += rest.substr(0, end + 1);
    // The next line with text in it keeps its indentation.
    const std::size_t next_word = rest.size() - trim_start(rest.substr(end)).size();
    rest.remove_prefix(rest.rfind('\n', next_word) + 1);
  }
  return paragraph.append(rest);
}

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
    if (format.reasons)
      prompt.opening = chat.reasoning == Reasoning::Off ? Opening::ClosingTag : Opening::OpeningTag;
    const std::string_view tag = chat.reasoning == Reasoning::Off ? "<think>\n</think" : "<think";
    prompt.text += turn(format.assistant, format.reasons ? tag : "");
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
