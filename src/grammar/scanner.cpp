#include "grammar/scanner.hpp"

#include <algorithm>
#include <charconv>

#include <utf8proc.h>

#include "base/quote.hpp"
#include "grammar/limits.hpp"
#include "text/unicode.hpp"

namespace godwit::grammar {

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  for (Scanner scanner(text, "text"); !scanner.done();)
    characters += static_cast<char32_t>(scanner.take_character());
  return characters;
}

void check_source_size(std::string_view what, std::string_view text) {
  if (text.size() <= kMostSourceBytes) return;
  fail(ErrorCode::InvalidArgument, "The {} has {} bytes, and the limit is {}.", what, text.size(),
       kMostSourceBytes);
}

Scanner::Scanner(std::string_view text, std::string_view what)
    : Scanner(text, [text, what](std::size_t offset, std::string_view cause) {
        const std::string_view before = text.substr(0, offset);
        const std::string_view line = before.substr(before.rfind('\n') + 1);
        const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
        fail(ErrorCode::InvalidArgument, "In the {}, at line {}, column {}: {}.", what,
             std::ranges::count(before, '\n') + 1,
             std::ranges::count_if(line, starts_character) + 1, cause);
      }) {
  check_source_size(what, text);
}

bool Scanner::take(std::string_view word) {
  if (!rest().starts_with(word)) return false;
  offset_ += word.size();
  return true;
}

void Scanner::expect(std::string_view word) {
  if (!take(word)) fail_expecting(fmt::format("'{}'", word));
}

std::string_view Scanner::take_while(std::string_view bytes) {
  const std::string_view taken = rest().substr(0, rest().find_first_not_of(bytes));
  offset_ += taken.size();
  return taken;
}

std::optional<std::string_view> Scanner::take_until(std::string_view end) {
  const std::size_t length = rest().find(end);
  if (length == std::string_view::npos) return std::nullopt;
  const std::string_view taken = rest().substr(0, length);
  offset_ += length + end.size();
  return taken;
}

Symbol Scanner::take_character() {
  if (done()) fail_expecting("a character");
  utf8proc_int32_t character = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest().data()),
                                       std::ssize(rest()), &character);
  if (length < 0) fail_expecting("UTF-8");
  offset_ += length;
  return character;
}

Symbol Scanner::take_hex(std::size_t digits) {
  const std::size_t start = offset_;
  const bool braced = take("{");
  const std::string_view field = rest().substr(0, braced ? rest().find('}') : digits);
  Symbol value = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value, 16);
  if (error != std::errc() || end != field.data() + (braced ? field.size() : digits)) {
    fail_expecting(braced ? "hex digits" : fmt::format("{} hex digits", digits));
  }
  offset_ += field.size();
  if (braced) expect("}");
  if (!is_scalar_value(value)) fail_at(start, fmt::format("U+{:04X} is not a character", value));
  return value;
}

void Scanner::descend() {
  if (++depth_ > kMostNesting) {
    fail_at(offset_,
            fmt::format("the nesting is deeper than {}, which is the limit", kMostNesting));
  }
}

void Scanner::fail_at(std::size_t offset, std::string_view cause) const {
  complain_(offset, cause);
  fail(ErrorCode::Internal, "A grammar's fault went unreported: {}.", cause);
}

void Scanner::fail_expecting(std::string_view wanted) const {
  constexpr std::size_t kShown = 12;
  fail_at(offset_, fmt::format("expected {}, but found {}", wanted,
                               done() ? "the end" : quote(rest().substr(0, kShown))));
}

}  // namespace godwit::grammar
