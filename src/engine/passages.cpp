#include "engine/passages.hpp"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/text_file.hpp"

namespace godwit {
namespace {

/// The rest of a text file, as UTF-8. Only a window of it is in memory. A piece that is taken stays
/// valid until the next is.
class TextReader {
 public:
  explicit TextReader(std::shared_ptr<const ByteSource> source)
      : source_(as_utf8(std::move(source))) {}

  [[nodiscard]] bool empty() const { return offset_ == source_->size(); }
  [[nodiscard]] std::uint64_t offset() const { return offset_; }

  std::string_view take_line() {
    for (std::size_t wanted = 1;; wanted = 2 * rest_.size()) {
      fill(wanted);
      const std::size_t end = std::min(rest_.find_first_of("\r\n"), rest_.size() - 1);
      // At the window's last byte, the line or its CR LF may go on.
      if (end + 1 < rest_.size() || offset_ + rest_.size() == source_->size())
        return take(end + (rest_.substr(end).starts_with("\r\n") ? 2 : 1));
    }
  }

  /// Ends where cutting changes no token, if there is such a place: no token of World or GPT-NeoX
  /// has a space between two letters, or a letter after a line break.
  std::string_view take_block() {
    constexpr std::size_t kLongest = 1 << 16;
    fill(kLongest + 2);
    if (rest_.size() <= kLongest + 1) return take(rest_.size());
    const auto letter = [&](std::size_t at) {
      const int lower = rest_[at] | 0x20;
      return lower >= 'a' && lower <= 'z';
    };
    for (std::size_t at = kLongest; at > 1; --at) {
      if (letter(at - 1) && rest_[at] == ' ' && letter(at + 1)) return take(at);
      if (rest_[at - 2] > ' ' && rest_[at - 1] == '\n' && letter(at)) return take(at);
    }
    std::size_t at = kLongest;
    while (at > kLongest - 3 && (rest_[at] & 0xC0) == 0x80) --at;  // To the start of a character.
    return take(at);
  }

 private:
  /// Makes the window hold `length` bytes or more, or all that are left.
  void fill(std::size_t length) {
    constexpr std::size_t kWindow = 1 << 20;
    const std::uint64_t left = source_->size() - offset_;
    if (rest_.size() >= std::min<std::uint64_t>(length, left)) return;
    window_ = source_->read(offset_, std::min<std::uint64_t>(std::max(length, kWindow), left));
    rest_ = window_.text();
  }

  std::string_view take(std::size_t length) {
    offset_ += length;
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  std::shared_ptr<const ByteSource> source_;
  std::uint64_t offset_ = 0;
  Bytes window_;
  std::string_view rest_;  ///< The part of the window from `offset_` on.
};

Passage parse_lambada_line(std::string_view line, const Tokenizer& tokenizer, TokenId prefix) {
  const auto object = nlohmann::json::parse(line, nullptr, false);
  const auto field = object.find("text");
  if (field == object.end() || !field->is_string()) {
    fail(ErrorCode::BadFormat,
         R"(expected a JSON object in UTF-8 with a string "text", but found {}. )"
         "Give one such object a line.",
         quote(line.substr(0, line.find_last_not_of("\r\n") + 1)));
  }
  std::string_view text = field->get_ref<const std::string&>();
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const std::size_t space = text.rfind(' ');
  if (space == std::string_view::npos) {
    fail(ErrorCode::BadFormat,
         "the text {} has no space, and so no last word to predict. Give two words or more.",
         quote(text));
  }
  Passage passage{tokenizer.encode(text.substr(0, space))};
  passage.tokens.insert(passage.tokens.begin(), prefix);
  passage.context = passage.tokens.size();
  for (const TokenId token : tokenizer.encode_continuation(text.substr(space)))
    passage.tokens.push_back(token);
  return passage;
}

}  // namespace

Passages text_passages(const std::shared_ptr<const ByteSource>& text,
                       std::shared_ptr<const Tokenizer> tokenizer, TokenId prefix, int length) {
  if (length < 1) {
    fail(ErrorCode::InvalidArgument, "a passage needs 1 token or more, not {}", length);
  }
  return
      [reader = TextReader(text), name = text->name(), tokenizer = std::move(tokenizer), prefix,
       length, begun = false, pending = std::deque<TokenId>()]() mutable -> std::optional<Passage> {
        while (std::ssize(pending) < length && !reader.empty()) {
          const std::uint64_t offset = reader.offset();
          try {
            const std::string_view block = reader.take_block();
            const std::vector<TokenId> tokens = std::exchange(begun, true)
                                                    ? tokenizer->encode_continuation(block)
                                                    : tokenizer->encode(block);
            pending.insert(pending.end(), tokens.begin(), tokens.end());
          } catch (const Error& error) {
            fail(error.code(), "{}, counting from byte {}: {}", name, offset, error.what());
          }
        }
        if (pending.empty()) return std::nullopt;
        const auto end = pending.begin() + std::min<std::ptrdiff_t>(length, std::ssize(pending));
        Passage passage{{prefix}};
        passage.tokens.insert(passage.tokens.end(), pending.begin(), end);
        pending.erase(pending.begin(), end);
        return passage;
      };
}

Passages lambada_passages(const std::shared_ptr<const ByteSource>& lines,
                          std::shared_ptr<const Tokenizer> tokenizer, TokenId prefix) {
  return [reader = TextReader(lines), name = lines->name(), tokenizer = std::move(tokenizer),
          prefix, number = std::int64_t{0}]() mutable -> std::optional<Passage> {
    while (!reader.empty()) {
      const std::string_view line = reader.take_line();
      ++number;
      if (line.find_first_not_of(" \t\r\n") == std::string_view::npos) continue;
      try {
        return parse_lambada_line(line, *tokenizer, prefix);
      } catch (const Error& error) {
        fail(error.code(), "{}, line {}: {}", name, number, error.what());
      }
    }
    return std::nullopt;
  };
}

Passages first_passages(Passages passages, std::int64_t count) {
  return [passages = std::move(passages), count]() mutable {
    return count-- > 0 ? passages() : std::nullopt;
  };
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): calls use up the copy, not the original.
PassageCounts count_passages(Passages passages, const Tokenizer& tokenizer) {
  PassageCounts counts;
  while (const std::optional<Passage> passage = passages()) {
    ++counts.passages;
    counts.tokens += std::ssize(passage->tokens) - 1;
    for (std::size_t i = 1; i < passage->tokens.size(); ++i) {
      const std::int64_t bytes = std::ssize(tokenizer.piece(passage->tokens[i]));
      counts.bytes += bytes;
      if (i >= passage->context) counts.predicted_bytes += bytes;
    }
  }
  return counts;
}

}  // namespace godwit
