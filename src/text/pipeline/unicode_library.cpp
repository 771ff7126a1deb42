#include "text/pipeline/unicode_library.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <new>
#include <span>

#include <pcre2.h>
#include <utf8proc.h>

#include "base/error.hpp"
#include "text/unicode.hpp"

namespace godwit::pipeline {
namespace {

using CodePoint = utf8proc_int32_t;

int combining_class(CodePoint code) { return utf8proc_get_property(code)->combining_class; }

void decompose(CodePoint code, NormalForm form, std::vector<CodePoint>& decomposed) {
  const bool compatible = form == NormalForm::Nfkc || form == NormalForm::Nfkd;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  std::array<CodePoint, 18> parts{};  // U+FDFA has the longest decomposition.
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(code, parts.data(), std::ssize(parts), options, nullptr);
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
void flush(std::vector<CodePoint>& decomposed, NormalForm form, std::string& text) {
  if (decomposed.size() > 1) {
    for (auto first = decomposed.begin(); first != decomposed.end();) {
      const auto last = std::ranges::find(first + 1, decomposed.end(), 0, combining_class);
      order_marks({first, last});
      first = last;
    }
    if (form == NormalForm::Nfc || form == NormalForm::Nfkc) {
      const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      decomposed.resize(
          utf8proc_normalize_utf32(decomposed.data(), std::ssize(decomposed), options));
    }
  }
  for (const CodePoint code : decomposed) append_utf8(static_cast<char32_t>(code), text);
  decomposed.clear();
}

template <auto Free>
struct Freeing {
  void operator()(auto* pointer) const { Free(pointer); }
};

/// What one thread needs to run any pattern.
struct Matcher {
  Matcher() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  std::unique_ptr<pcre2_match_data, Freeing<pcre2_match_data_free>> data{
      pcre2_match_data_create(1, nullptr)};
  std::unique_ptr<pcre2_match_context, Freeing<pcre2_match_context_free>> context{
      pcre2_match_context_create(nullptr)};
  /// A group takes some of this each time that it repeats.
  std::unique_ptr<pcre2_jit_stack, Freeing<pcre2_jit_stack_free>> stack{
      pcre2_jit_stack_create(32 << 10, 16 << 20, nullptr)};
};

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// `text` is valid UTF-8, and lies at `offset` in the text that is being searched.
void find_in_valid(const pcre2_code* code, std::string_view text, std::size_t offset,
                   std::vector<Regex::Match>& matches) {
  thread_local const Matcher matcher;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(matcher.data.get());
  for (std::size_t at = 0; at <= text.size();) {
    // Its own check of the UTF-8 would read all of the text again for each match.
    const int status = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK, matcher.data.get(), matcher.context.get());
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      fail(ErrorCode::InvalidArgument,
           "the tokenizer's regex could not search the text ({}). Give it in smaller parts.",
           pcre2_message(status));
    }
    if (matches.empty() || matches.back().end < offset + found[1])
      matches.push_back({offset + found[0], offset + found[1]});
    at = found[1];
    if (found[0] == at) at += at < text.size() ? first_character(text.substr(at)).length : 1;
  }
}

}  // namespace

std::string normalize(std::string_view text, NormalForm form) {
  // It combines with nothing, but utf8proc 2.8 drops it after a Hangul syllable.
  constexpr char32_t kJungseongOYae = 0x11A7;
  std::string result;
  result.reserve(text.size());
  std::vector<CodePoint> pending;
  while (!text.empty()) {
    const Character next = first_character(text);
    // These never join what comes before them.
    if (!next.valid || next.code < 0x80 || next.code == kJungseongOYae)
      flush(pending, form, result);
    if (next.valid) {
      decompose(static_cast<CodePoint>(next.code), form, pending);
    } else {
      result += text.front();
    }
    text.remove_prefix(next.length);
  }
  flush(pending, form, result);
  return result;
}

std::string to_lowercase(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (!next.valid) {
      result += text.front();
    } else if (next.code == U'\u0130') {
      result += "i\u0307";  // The only lower case of two characters.
    } else {
      append_utf8(utf8proc_tolower(static_cast<CodePoint>(next.code)), result);
    }
    text.remove_prefix(next.length);
  }
  return result;
}

struct Regex::Compiled {
  std::unique_ptr<pcre2_code, Freeing<pcre2_code_free>> code;
};

Regex::Regex(const std::string& pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  auto compiled = std::make_shared<Compiled>();
  compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                     PCRE2_UTF | PCRE2_DOLLAR_ENDONLY, &error, &offset, nullptr));
  if (!compiled->code) throw Error(ErrorCode::Unsupported, pcre2_message(error));
  // Where this fails, PCRE2 interprets.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  compiled_ = std::move(compiled);
}

std::vector<Regex::Match> Regex::find_all(std::string_view text) const {
  std::vector<Match> matches;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t length = valid_utf8_length(text.substr(at));
    find_in_valid(compiled_->code.get(), text.substr(at, length), at, matches);
    at += length + 1;
  }
  return matches;
}

}  // namespace godwit::pipeline
