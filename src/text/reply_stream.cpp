#include "text/reply_stream.hpp"

#include <tuple>
#include <utility>

#include "text/unicode.hpp"

namespace godwit {
namespace {

constexpr std::string_view kClosingTag = "</think>";

std::vector<std::string> joined(std::span<const std::string> first,
                                std::span<const std::string> second) {
  std::vector<std::string> all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  return all;
}

}  // namespace

ReplyRules::ReplyRules(Opening how, std::span<const std::string> turn_ends,
                       std::span<const std::string> stops)
    : opening(how),
      in_reasoning(joined(turn_ends, std::vector{std::string(kClosingTag)})),
      in_answer(joined(turn_ends, stops)) {}

std::string ReplyStream::Part::trim(std::string_view text) {
  if (at_start_) text = trim_start(text);
  at_start_ = at_start_ && text.empty();
  const std::string_view body = trim_end_ ? trim_end(text) : text;
  std::string settled = body.empty() ? "" : std::exchange(space_, {}).append(body);
  space_ += text.substr(body.size());
  return settled;
}

ReplyStream::ReplyStream(std::shared_ptr<const ReplyRules> rules)
    : rules_(std::move(rules)),
      in_tag_(rules_->opening != Opening::Plain),
      after_tag_(in_tag_),
      reasoning_(rules_->opening == Opening::OpeningTag),
      answer_(rules_->trim_start, rules_->trim_end),
      calls_(rules_->calls) {}

void ReplyStream::release(std::size_t kept, Text& text) {
  const std::string_view bytes(held_.data(), held_.size() - kept);
  (reasoning_ ? text.reasoning : text.answer) += (reasoning_ ? thoughts_ : answer_).push(bytes);
  held_.erase(0, bytes.size());
}

void ReplyStream::take(char byte, Text& text) {
  ++length_;
  if (std::exchange(in_tag_, false) && byte == '>') return;
  held_ += byte;
  position_ = ignores_stops_ ? 0 : stops().next(position_, byte);
  // The line break after a tag is not yet the answer, and must not end it.
  if (!reasoning_ && after_tag_) {
    if (trim_start({&byte, 1}).empty()) return;
    after_tag_ = false;
  }
  const std::string* match = stops().match(position_);
  if (match == nullptr) return;
  const bool closes = reasoning_ && *match == kClosingTag;
  if (!closes && tokens_ <= rules_->min_tokens) return;

  const bool included = !reasoning_ && rules_->included_stops.contains(*match);
  const std::size_t dropped = included ? 0 : match->size();
  if (included) answer_.keep_end();
  release(dropped, text);
  held_.clear();
  position_ = 0;
  if (closes) {
    text.reasoning += thoughts_.finish();
    reasoning_ = false;
  } else {
    stop_ = match;
    length_ -= dropped;
  }
}

void ReplyStream::extract_call(Text& text) {
  CallReader::Piece piece = calls_->push(text.answer);
  text.answer = std::move(piece.text);
  text.call = {std::move(piece.name), std::move(piece.arguments)};
}

ReplyStream::Text ReplyStream::push(std::string_view bytes, std::optional<TokenId> token) {
  Text text;
  ++tokens_;
  if (token && !ignores_stops_ && rules_->stop_tokens.contains(*token)) {
    met_stop_token_ = true;
    if (!rules_->includes_stop_tokens) return text;
    answer_.keep_end();
  }
  for (const char byte : bytes) {
    if (stop_ == nullptr) take(byte, text);
  }
  release(stops().undecided(position_), text);
  if (!calls_ || reasoning_) return text;
  extract_call(text);
  // Stop strings are meant for text, and must not cut a call. Its opening may be among the bytes
  // that are held back as the possible start of a stop string.
  if (!ignores_stops_) {
    CallReader ahead = *calls_;
    std::ignore = ahead.push(trim_start(held_));
    ignores_stops_ = ahead.in_call();
  }
  return text;
}

ReplyStream::Text ReplyStream::finish() {
  Text text;
  release(0, text);
  text.reasoning += thoughts_.finish();
  text.answer += answer_.finish();
  if (calls_) {
    extract_call(text);
    text.answer += calls_->finish().text;
  }
  return text;
}

}  // namespace godwit
