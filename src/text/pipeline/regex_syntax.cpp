#include "text/pipeline/regex_syntax.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/unicode.hpp"

namespace godwit::pipeline {
namespace {

constexpr std::size_t kMostPatternBytes = 16 << 10;
constexpr int kMostNesting = 50;

/// Any other name of more than two letters is taken for a script's.
constexpr auto kBinaryProperties =
    std::to_array<std::string_view>({"Alphabetic", "Emoji", "Emoji_Presentation",
                                     "Extended_Pictographic", "Ideographic", "White_Space"});

/// A character as it stands for itself, in a class or outside one.
std::string literal(char32_t code) {
  if (code < 0x80 && !is_alphanumeric(static_cast<char>(code)))
    return fmt::format("\\x{:02x}", static_cast<unsigned>(code));
  std::string text;
  append_utf8(code, text);
  return text;
}

class Translator {
 public:
  Translator(std::string_view pattern, RegexSyntax syntax)
      : rest_(pattern), oniguruma_(syntax == RegexSyntax::Oniguruma) {}

  std::string translate() && {
    if (rest_.size() > kMostPatternBytes)
      fail(ErrorCode::Unsupported, "it has more than {} bytes", kMostPatternBytes);
    std::string result = alternatives(0);
    if (!rest_.empty()) refuse();
    return result;
  }

 private:
  [[noreturn]] void refuse() const {
    if (rest_.empty()) fail(ErrorCode::Unsupported, "it ends too soon");
    fail(ErrorCode::Unsupported, "at {}", quote(rest_.substr(0, 12)));
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  /// The text between braces at the start of `text`, if there are any.
  static std::optional<std::string_view> braced(std::string_view text) {
    const std::size_t end = text.find('}');
    if (!text.starts_with('{') || end == std::string_view::npos) return std::nullopt;
    return text.substr(1, end - 1);
  }

  std::string alternatives(int depth) {
    std::string result;
    while (!rest_.empty() && !rest_.starts_with(')'))
      result += take("|") ? "|" : repeated(atom(depth));
    return result;
  }

  /// JavaScript has no atomic group, but never backtracks into a lookahead.
  std::string atomic(const std::string& inner) {
    return fmt::format(R"((?:(?=(?<a{0}>{1}))\k<a{0}>))", ++atomic_groups_, inner);
  }

  std::string quantifier() {
    for (const char* mark : {"?", "*", "+"}) {
      if (take(mark)) return mark;
    }
    const std::string_view bounds = braced(rest_).value_or("");
    if (bounds.empty() || bounds == "," || bounds.find_first_not_of("0123456789,") < bounds.size())
      return "";
    if (std::ranges::count(bounds, ',') > 1) refuse();
    rest_.remove_prefix(bounds.size() + 2);
    return fmt::format("{{{}{}}}", bounds.starts_with(',') ? "0" : "", bounds);
  }

  std::string repeated(std::string inner) {
    for (bool again = false;; again = true) {
      const std::string count = quantifier();
      if (count.empty()) return inner;
      if (again) inner = fmt::format("(?:{})", inner);
      inner += count;
      const bool interval = oniguruma_ && count.starts_with('{');
      // Versions of the `tokenizers` package disagree on a{2}?. In a{1,2}+, the + is a quantifier.
      if (interval && count.find(',') == std::string::npos && rest_.starts_with('?')) refuse();
      if (take("?")) {
        inner += '?';
      } else if (!interval && take("+")) {
        inner = atomic(inner);
      }
    }
  }

  std::string atom(int depth) {
    if (depth > kMostNesting || rest_.find_first_of("?*+") == 0) refuse();
    if (take("(")) return group(depth + 1);
    if (take("[^")) return fmt::format("[^{}]", class_members(depth + 1));
    if (take("[")) return fmt::format("[{}]", class_members(depth + 1));
    if (take(".")) return R"([^\n])";
    if (take("^")) return oniguruma_ ? R"((?:^|(?<=\n)(?!$)))" : "^";
    if (take("$")) return oniguruma_ ? R"((?![^\n]))" : "$";
    if (take("\\A")) return "^";
    if (take("\\z")) return "$";
    // Outside a class, Oniguruma also counts Latin-1's superscripts and fractions.
    const std::string word = word_members() + (oniguruma_ ? "\u00b2\u00b3\u00b9\u00bc-\u00be" : "");
    if (take("\\w")) return fmt::format("[{}]", word);
    if (take("\\W")) return fmt::format("[^{}]", word);
    if (take("\\b")) return fmt::format("(?:(?<=[{0}])(?![{0}])|(?<![{0}])(?=[{0}]))", word);
    if (const auto members = named_members()) return fmt::format("[{}]", *members);
    return literal(character());
  }

  std::string group(int depth) {
    const auto inner = [&] {
      std::string text = alternatives(depth);
      if (!take(")")) refuse();
      return text;
    };
    if (take("?>")) return atomic(inner());
    if (take("?i:")) {
      ++caseless_groups_;
      const std::string text = inner();
      --caseless_groups_;
      return fmt::format("(?i:{})", text);
    }
    for (const char* kind : {"?:", "?=", "?!", "?<=", "?<!"}) {
      if (take(kind)) return fmt::format("({}{})", kind, inner());
    }
    return fmt::format("(?:{})", inner());
  }

  /// Up to and with the closing bracket.
  std::string class_members(int depth) {
    std::string members = take("]") ? literal(']') : "";
    while (!take("]")) {
      const std::string_view next = rest_.substr(0, 2);
      const bool set_operation = next == "&&" || (!oniguruma_ && (next == "--" || next == "~~"));
      if (depth > kMostNesting || set_operation || next == "[^" || next == "[:") refuse();
      if (take("[")) {
        members += class_members(depth + 1);
      } else if (const auto named = named_members()) {
        members += *named;
      } else {
        members += literal(character());
        if (!rest_.starts_with("-]") && !rest_.starts_with("--") && take("-"))
          members += "-" + literal(character());
      }
    }
    return members;
  }

  [[nodiscard]] std::string word_members() const {
    return fmt::format(R"(\p{{Alphabetic}}\p{{M}}\p{{Nd}}\p{{Pc}}{})",
                       oniguruma_ ? "" : "\u200c\u200d");
  }

  /// The members of a class that has a name, such as \s or \p{L}.
  std::optional<std::string> named_members() {
    if (take("\\s")) return R"(\p{White_Space})";
    if (take("\\S")) return R"(\P{White_Space})";
    if (take("\\d")) return R"(\p{Nd})";
    if (take("\\D")) return R"(\P{Nd})";
    if (take("\\w")) return word_members();
    if (!rest_.starts_with("\\p") && !rest_.starts_with("\\P")) return std::nullopt;

    const std::string_view name = braced(rest_.substr(2)).value_or("");
    const auto in_name = [](char c) { return is_alphanumeric(c) || c == '_'; };
    // The libraries disagree on whether a group that ignores case widens these.
    const bool cased = name == "Lu" || name == "Ll" || name == "Lt";
    if (name.empty() || !std::ranges::all_of(name, in_name) || (cased && caseless_groups_ > 0))
      refuse();
    const bool script = name.size() > 2 && std::ranges::count(kBinaryProperties, name) == 0;
    std::string members = fmt::format("{}{{{}{}}}", rest_.substr(0, 2), script ? "sc=" : "", name);
    rest_.remove_prefix(name.size() + 4);
    return members;
  }

  char32_t character() {
    if (rest_.empty() || rest_ == "\\") refuse();
    if (rest_.starts_with("\\x") || rest_.starts_with("\\u")) return numbered_character();
    if (rest_.starts_with('\\')) {
      const char letter = rest_[1];
      if (const std::size_t at = std::string_view("tnvfr").find(letter); at < 5) {
        rest_.remove_prefix(2);
        return static_cast<char32_t>('\t' + at);
      }
      if (is_alphanumeric(letter) || (!oniguruma_ && (letter == '<' || letter == '>'))) refuse();
      rest_.remove_prefix(1);
    }
    const Character next = first_character(rest_);
    rest_.remove_prefix(next.length);
    return next.code;
  }

  /// \xHH, \uHHHH or \x{H...}
  char32_t numbered_character() {
    const std::optional<std::string_view> inside = braced(rest_.substr(2));
    const std::size_t count = rest_[1] == 'x' ? 2 : 4;
    const std::string_view digits = inside.value_or(rest_.substr(2, count));
    // To Oniguruma, \xHH is a byte.
    const int most = oniguruma_ && !inside && count == 2 ? 0x7F : 0x10FFFF;
    const std::optional<int> code = parse_within(digits, 0, most, 16);
    if (!code || !is_scalar_value(*code) || (!inside && digits.size() < count)) refuse();
    rest_.remove_prefix(digits.size() + (inside ? 4 : 2));
    return *code;
  }

  std::string_view rest_;
  bool oniguruma_;
  int atomic_groups_ = 0;
  int caseless_groups_ = 0;
};

}  // namespace

Regex compile_regex(std::string_view pattern, RegexSyntax syntax) try {
  return Regex(Translator(pattern, syntax).translate());
} catch (const Error& error) {
  fail(ErrorCode::Unsupported, "the regex {} ({})", quote(pattern), error.what());
}

Regex literal_regex(std::string_view text) {
  std::string pattern;
  while (!text.empty()) {
    const Character next = first_character(text);
    pattern += literal(next.code);
    text.remove_prefix(next.length);
  }
  return Regex(pattern);
}

}  // namespace godwit::pipeline
