#include "text/words.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <new>
#include <span>
#include <vector>

#include <pcre2.h>
#include <utf8proc.h>

#include "base/error.hpp"
#include "text/unicode.hpp"

namespace godwit {
namespace {

using CodePoint = utf8proc_int32_t;

struct Character {
  CodePoint code = -1;  ///< Negative for a byte that starts no character.
  std::size_t length = 1;
};

Character first_character(std::string_view text) {
  CodePoint code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Character{code, static_cast<std::size_t>(length)} : Character{};
}

int combining_class(CodePoint code) { return utf8proc_get_property(code)->combining_class; }

void decompose(CodePoint code, std::vector<CodePoint>& decomposed) {
  std::array<CodePoint, 4> parts{};  // No canonical decomposition is longer.
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(code, parts.data(), std::ssize(parts), UTF8PROC_DECOMPOSE, nullptr);
  decomposed.insert(decomposed.end(), parts.begin(),
                    parts.begin() + std::min(count, std::ssize(parts)));
}

/// A stable sort by combining class. That of utf8proc_NFC takes quadratic time.
void order_marks(std::span<CodePoint> run) {
  if (std::ranges::is_sorted(run, {}, combining_class)) return;
  std::map<int, std::vector<CodePoint>> classes;
  for (const CodePoint code : run) classes[combining_class(code)].push_back(code);
  auto next = run.begin();
  for (const auto& [rank, codes] : classes) next = std::ranges::copy(codes, next).out;
}

/// Moves decomposed characters to the text.
void compose(std::vector<CodePoint>& decomposed, std::string& text) {
  if (decomposed.size() > 1) {
    for (auto first = decomposed.begin(); first != decomposed.end();) {
      const auto last = std::ranges::find(first + 1, decomposed.end(), 0, combining_class);
      order_marks({first, last});
      first = last;
    }
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    decomposed.resize(utf8proc_normalize_utf32(decomposed.data(), std::ssize(decomposed), options));
  }
  for (const CodePoint code : decomposed) append_utf8(static_cast<char32_t>(code), text);
  decomposed.clear();
}

template <auto Free>
struct Freeing {
  void operator()(auto* pointer) const { Free(pointer); }
};
using Pattern = std::unique_ptr<pcre2_code, Freeing<pcre2_code_free>>;
using Match = std::unique_ptr<pcre2_match_data, Freeing<pcre2_match_data_free>>;

Pattern compile_word_pattern() {
  // Unicode's White_Space. PCRE2's \s also has U+180E.
  constexpr std::string_view kSpace = R"(\t-\r\x{85}\p{Z})";
  const std::string source = fmt::format(
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^{0}\pL\pN]+|[{0}]+(?![^{0}])|[{0}]+)", kSpace);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr));
  if (!pattern) {
    fail(ErrorCode::Unsupported,
         "PCRE2 refused the tokenizer's pattern with error {}. Use a PCRE2 built for Unicode.",
         error);
  }
  pcre2_jit_compile(pattern.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets.
  return pattern;
}

/// `text` is valid UTF-8 and not empty, so the pattern matches.
std::size_t word_length(std::string_view text, pcre2_match_data* match) {
  static const Pattern pattern = compile_word_pattern();
  // Its own check of the UTF-8 would read all of the text again for each word.
  const int status = pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), 0, PCRE2_NO_UTF_CHECK, match, nullptr);
  if (status < 0) {
    fail(ErrorCode::InvalidArgument,
         "PCRE2 could not split the text into words (error {}). Give it in smaller parts.", status);
  }
  return pcre2_get_ovector_pointer(match)[1];
}

std::size_t valid_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const Character next = first_character(text.substr(length));
    if (next.code < 0) break;
    length += next.length;
  }
  return length;
}

}  // namespace

std::string to_nfc(std::string_view text) {
  // It combines with nothing, but utf8proc 2.8 drops it after a Hangul syllable.
  constexpr CodePoint kJungseongOYae = 0x11A7;
  std::string result;
  result.reserve(text.size());
  std::vector<CodePoint> pending;
  while (!text.empty()) {
    const Character next = first_character(text);
    // These never join what comes before them.
    if (next.code < 0x80 || next.code == kJungseongOYae) compose(pending, result);
    if (next.code < 0) {
      result += text.front();
    } else {
      decompose(next.code, pending);
    }
    text.remove_prefix(next.length);
  }
  compose(pending, result);
  return result;
}

void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const Match match(pcre2_match_data_create(1, nullptr));
  if (!match) throw std::bad_alloc();
  std::size_t valid = 0;
  while (!text.empty()) {
    if (valid == 0) valid = valid_length(text);
    const std::size_t length = valid == 0 ? 1 : word_length(text.substr(0, valid), match.get());
    visit(text.substr(0, length));
    text.remove_prefix(length);
    valid -= std::min(valid, length);
  }
}

}  // namespace godwit
