#include "cli/chat_input.hpp"

#include <iostream>
#include <utility>

#include "base/error.hpp"
#include "base/system.hpp"
#include "cli/console.hpp"
#include "text/text_file.hpp"
#include "text/unicode.hpp"

namespace godwit::cli {
namespace {

constexpr std::string_view kQuotes = R"(""")";

}  // namespace

ChatInput::ChatInput() {
  if (!is_terminal(StandardStream::Input)) return;
  catcher_.emplace();
  editor_.emplace();
}

bool ChatInput::interrupted() { return catcher_ && catcher_->take(); }

std::optional<std::string> ChatInput::read_line(const char* prompt) {
  if (editor_) return editor_->read(prompt);
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.find('\0') != std::string::npos) {
    fail(ErrorCode::BadFormat,
         "standard input has a zero byte, as UTF-16 and binary files do. Give UTF-8 text.");
  }
  if (line.ends_with('\r')) line.pop_back();
  if (!std::exchange(at_start_, false)) return line;
  return read_text(*memory_source("standard input", {std::as_bytes(std::span(line)), nullptr}));
}

std::optional<ChatInput::Entry> ChatInput::read_entry() {
  const std::optional<std::string> first = read_line("> ");
  if (!first) return std::nullopt;
  const bool quoted = first->starts_with(kQuotes);
  std::string text = first->substr(quoted ? kQuotes.size() : 0);
  while (quoted ? !trim_end(text).ends_with(kQuotes) : text.ends_with('\\')) {
    if (!quoted) text.pop_back();
    const std::optional<std::string> line = read_line(". ");
    if (!line && interactive()) return std::nullopt;
    if (!line && quoted) fail(ErrorCode::BadFormat, R"(the input ends inside """. Close them.)");
    text += '\n' + line.value_or("");
  }
  if (quoted) text.resize(trim_end(text).size() - kQuotes.size());
  // A pasted path may bring the end of its line along.
  const std::string_view kept = trim_end(text);
  return Entry{std::string(trim_start(kept)), quoted || kept.find('\n') != std::string::npos};
}

std::optional<ChatInput::Entry> ChatInput::read() {
  for (;;) {
    std::optional<Entry> entry = read_entry();
    interrupted();  // A Ctrl-C that came too late for the last answer must not stop the next.
    if (entry && !entry->text.empty()) return entry;
    if (entry) continue;
    if (!editor_ || !editor_->dropped()) {
      if (interactive()) remark("\n");
      return std::nullopt;
    }
    note("\nTo leave, press Ctrl-D or type /exit.");
  }
}

}  // namespace godwit::cli
