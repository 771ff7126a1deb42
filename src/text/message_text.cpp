#include "text/message_text.hpp"

#include <algorithm>
#include <array>

#include "base/ascii.hpp"
#include "text/unicode.hpp"

namespace godwit {
namespace {

/// The length of the line break that the text begins with, or 0.
std::size_t line_break_length(std::string_view text) {
  if (text.starts_with("\r\n")) return 2;
  if (text.front() >= '\n' && text.front() <= '\r') return 1;
  if (text.starts_with("\u0085")) return 2;
  return text.starts_with("\u2028") || text.starts_with("\u2029") ? 3 : 0;
}

/// Removes the first line from the text, and returns it with its line break.
std::string_view take_line(std::string_view& text) {
  std::size_t end = 0;
  while (end < text.size() && line_break_length(text.substr(end)) == 0) ++end;
  if (end < text.size()) end += line_break_length(text.substr(end));
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  return line;
}

/// The length of `label` at the start of the text, or 0. A model reads it alike in either letter
/// case, and with a space before its last character.
std::size_t label_length(std::string_view text, std::string_view label, char last) {
  if (lower_case(text.substr(0, label.size())) != lower_case(label)) return 0;
  const std::string_view rest = trim_start(text.substr(label.size()));
  return rest.starts_with(last) ? text.size() - rest.size() + 1 : 0;
}

/// Trims the text, and removes each run of blank lines before a line that `joins` accepts.
template <class Joins>
std::string join_paragraphs(std::string_view text, const Joins& joins) {
  std::string joined;
  std::size_t end_of_paragraph = 0;
  for (text = trim_end(trim_start(text)); !text.empty();) {
    const std::string_view line = take_line(text);
    const std::string_view words = trim_start(line);
    if (!words.empty() && joined.size() > end_of_paragraph && joins(words))
      joined.resize(end_of_paragraph);
    joined += line;
    if (!words.empty()) end_of_paragraph = joined.size();
  }
  return joined;
}

}  // namespace

std::string single_paragraph(std::string_view text) {
  return join_paragraphs(text, [](std::string_view) { return true; });
}

std::string without_turns(std::string_view text, std::span<const std::string_view> speakers) {
  return join_paragraphs(text, [&](std::string_view line) {
    return std::ranges::any_of(speakers, [&](std::string_view speaker) {
      return label_length(line, trim_start(speaker), ':') > 0;
    });
  });
}

std::string without_tool_results(std::string_view text) {
  constexpr std::array kHeadings{kToolResultHeading, kToolResultTag, kToolResultTagEnd};
  std::string quoted;
  while (!text.empty()) {
    std::string_view line = take_line(text);
    const std::string_view words = trim_start(line);
    for (const std::string_view heading : kHeadings) {
      const std::size_t length =
          label_length(words, heading.substr(0, heading.size() - 1), heading.back());
      if (length == 0) continue;
      quoted += line.substr(0, line.size() - words.size());
      quoted.append("\"").append(words.substr(0, length)).append("\"");
      line = words.substr(length);
    }
    quoted += line;
  }
  return quoted;
}

}  // namespace godwit
