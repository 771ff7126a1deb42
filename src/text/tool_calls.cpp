#include "text/tool_calls.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "text/compact_json.hpp"

namespace godwit {
namespace {

bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

}  // namespace

std::string write_call(const ToolCall& call, CallForm form) {
  const bool fenced = form == CallForm::Fenced;
  return fmt::format("{}\n{{{}:{},\"arguments\":{}}}\n{}", fenced ? kCallFence : kCallTag, kCallKey,
                     json_string(call.name), compact(call.arguments),
                     fenced ? kCallFenceEnd : kCallTagEnd);
}

CallReader::Piece CallReader::push(std::string_view reply) {
  Piece piece;
  for (const char byte : reply) take(byte, piece);
  return piece;
}

CallReader::Piece CallReader::finish() {
  return {.text = complete_ ? "" : std::exchange(held_, {})};
}

void CallReader::take(char byte, Piece& piece) {
  switch (stage_) {
    case Stage::Opening: take_opening(byte, piece); break;
    case Stage::Text: take_text(byte, piece); break;
    case Stage::Name: take_name(byte, piece); break;
    case Stage::BeforeArguments:
      if (byte != '{') break;
      stage_ = Stage::Arguments;
      [[fallthrough]];
    case Stage::Arguments: take_arguments(byte, piece); break;
  }
}

void CallReader::take_opening(char byte, Piece& piece) {
  static const std::string fenced = fmt::format("{} {{ {}", kCallFence, kCallKey);
  if (held_.empty()) {
    expected_ = byte == kCallTag[0] ? kCallTag : fenced;
    if (byte == '{' && free_text_) expected_.remove_prefix(fenced.find('{'));
  }
  held_ += byte;
  if (expected_[0] == ' ') {
    if (is_ascii_space(byte)) return;
    expected_.remove_prefix(1);
  }
  if (expected_[0] != byte) {
    stage_ = Stage::Text;
    for (const char each : std::exchange(held_, {})) take_text(each, piece);
    return;
  }
  expected_.remove_prefix(1);
  if (expected_.empty()) stage_ = Stage::Name;
}

/// Holds back what may be a tag, and the white space before it.
void CallReader::take_text(char byte, Piece& piece) {
  if (tag_bytes_ > 0 && byte != kCallTag[tag_bytes_]) {
    piece.text += std::exchange(held_, {});
    tag_bytes_ = 0;
  }
  held_ += byte;
  if (free_text_ && byte == kCallTag[tag_bytes_]) {
    if (++tag_bytes_ == kCallTag.size()) stage_ = Stage::Name;
  } else if (!free_text_ || !is_ascii_space(byte)) {
    piece.text += std::exchange(held_, {});
  }
}

/// Fences and tags have no quotes, so the fourth closes the name, which has no escapes.
void CallReader::take_name(char byte, Piece& piece) {
  if (byte != '"' || std::ranges::count(held_, '"') < 3) {
    held_ += byte;
    return;
  }
  piece.name = held_.substr(held_.rfind('"') + 1);
  held_.clear();
  complete_ = false;
  stage_ = Stage::BeforeArguments;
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
    complete_ = true;
    stage_ = Stage::Name;
  }
}

}  // namespace godwit
