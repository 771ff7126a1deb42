#include "text/vocabulary.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/text_file.hpp"
#include "text/vocabulary_file.hpp"

namespace godwit {
namespace {

constexpr std::string_view kRemedy =
    "Give an unchanged tokenizer.json, or a vocabulary in the form of rwkv_vocab_v20230424.txt or "
    ".json.";

}  // namespace

void Vocabulary::add(TokenId token, std::string_view piece) {
  if (token >= size()) spans_.resize(static_cast<std::size_t>(token) + 1);
  spans_[token] = {static_cast<std::uint32_t>(bytes_.size()),
                   static_cast<std::uint32_t>(piece.size())};
  bytes_ += piece;
}

void fail_on_byte(std::string_view name, char byte, std::size_t offset) {
  fail(ErrorCode::InvalidArgument,
       "the vocabulary {} has no token for the byte 0x{:02x} at offset {} of the text. Remove that "
       "character, or save the text as UTF-8 if it is in another encoding.",
       name, static_cast<unsigned char>(byte), offset);
}

std::optional<std::uint32_t> parse_number(std::string_view digits, int base) {
  std::uint32_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

void VocabularyFile::fail_at(std::size_t position, std::string_view cause) const {
  const std::string_view before = text.substr(0, position);
  // Lines end in LF, in CRLF or in CR alone.
  const auto line =
      1 + std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
  fail(ErrorCode::BadFormat, "{}, line {}: {}. {}", name, line, cause, kRemedy);
}

TokenId VocabularyFile::parse_id(std::size_t position, std::string_view digits) const {
  const std::optional<std::uint32_t> number = parse_number(digits, 10);
  if (!number || *number >= Vocabulary::kMaxSize) {
    fail_at(position, fmt::format("expected a token id from 0 to {}, but found {}",
                                  Vocabulary::kMaxSize - 1, quote(digits)));
  }
  const auto token = static_cast<TokenId>(*number);
  if (!vocabulary.piece(token).empty()) {
    fail_at(position, fmt::format("the id {} is given twice", token));
  }
  return token;
}

std::string read_vocabulary_file(const ByteSource& source) {
  if (source.size() > Vocabulary::kMaxBytes) {
    fail(ErrorCode::BadFormat, "{} has {} bytes, too many for a vocabulary. {}", source.name(),
         source.size(), kRemedy);
  }
  std::string text = read_text(source);
  if (text.starts_with("version https://git-lfs")) {
    fail(ErrorCode::BadFormat,
         "{} is a Git LFS pointer, not a vocabulary. Run `git lfs pull` in its repository.",
         source.name());
  }
  return text;
}

Vocabulary parse_vocabulary(std::string_view name, std::string_view text) {
  VocabularyFile file{name, text, {}};
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && text[first] == '{') {
    parse_json_vocabulary(file);
  } else {
    parse_text_vocabulary(file);
  }
  if (file.vocabulary.size() == 0) {
    fail(ErrorCode::BadFormat, "{} is empty: it lists no tokens. {}", name, kRemedy);
  }
  return std::move(file.vocabulary);
}

}  // namespace godwit
