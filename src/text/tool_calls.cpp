#include "text/tool_calls.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

namespace godwit {
namespace {

std::string json_string(std::string_view text) {
  std::string written = "\"";
  for (const char c : text) {
    if (c == '\n') {
      written += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ') {
      written += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      if (c == '"' || c == '\\') written += '\\';
      written += c;
    }
  }
  return written + '"';
}

}  // namespace

std::string describe_tools(std::span<const Tool> tools, bool must_call) {
  std::string text = "Tools:\n[";
  for (const Tool& tool : tools) {
    if (&tool != tools.data()) text += ',';
    text += "{\"name\":" + json_string(tool.name);
    if (!tool.description.empty()) text += ",\"description\":" + json_string(tool.description);
    text += ",\"parameters\":" + tool.parameters + '}';
  }
  return text + (must_call ? "]\nReturn only a JSON function call."
                           : "]\nReturn only a JSON function call, or answer if none is needed.");
}

std::string write_call(std::string_view name, std::string_view arguments) {
  return fmt::format("{}\n{{{}: {}, \"arguments\": {}}}\n```", kCallFence, kCallKey,
                     json_string(name), arguments);
}

CallReader::Piece CallReader::push(std::string_view reply) {
  Piece piece;
  for (const char byte : reply) take(byte, piece);
  return piece;
}

CallReader::Piece CallReader::finish() { return {.text = std::exchange(held_, {})}; }

void CallReader::take(char byte, Piece& piece) {
  switch (stage_) {
    case Stage::Opening: take_opening(byte, piece); break;
    case Stage::Text: piece.text += byte; break;
    case Stage::Name:
      // The fourth quote closes the name, which has no escapes.
      if (byte == '"' && std::ranges::count(held_, '"') == 3) {
        piece.name = held_.substr(held_.rfind('"') + 1);
        held_.clear();
        stage_ = Stage::BeforeArguments;
      } else {
        held_ += byte;
      }
      break;
    case Stage::BeforeArguments:
      if (byte != '{') break;
      stage_ = Stage::Arguments;
      [[fallthrough]];
    case Stage::Arguments: take_arguments(byte, piece); break;
    case Stage::Done: break;
  }
}

void CallReader::take_opening(char byte, Piece& piece) {
  static const std::string fenced = fmt::format("{} {{ {}", kCallFence, kCallKey);
  if (held_.empty()) {
    expected_ = fenced;
    if (byte == '{' && !needs_fence_) expected_.remove_prefix(fenced.find('{'));
  }
  held_ += byte;
  if (expected_[0] == ' ') {
    if (std::string_view(" \t\n\v\f\r").find(byte) != std::string_view::npos) return;
    expected_.remove_prefix(1);
  }
  if (expected_[0] != byte) {
    piece.text += std::exchange(held_, {});
    stage_ = Stage::Text;
    return;
  }
  expected_.remove_prefix(1);
  if (expected_.empty()) stage_ = Stage::Name;
}

void CallReader::take_arguments(char byte, Piece& piece) {
  piece.arguments += byte;
  if (std::exchange(escaped_, false)) return;
  if (byte == '"') in_string_ = !in_string_;
  if (in_string_) {
    escaped_ = byte == '\\';
  } else if (byte == '{') {
    ++depth_;
  } else if (byte == '}' && --depth_ == 0) {
    stage_ = Stage::Done;
  }
}

}  // namespace godwit
