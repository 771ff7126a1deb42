#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "grammar/symbol_set.hpp"

namespace godwit::grammar {

/// The characters of valid UTF-8.
std::u32string characters_of(std::string_view text);

/// Throws InvalidArgument if a grammar's text is above kMostSourceBytes.
void check_source_size(std::string_view what, std::string_view text);

/// Reads a grammar's text, and says where it is wrong.
class Scanner {
 public:
  /// Throws an error for a fault at a byte of the text.
  using Complaint = std::function<void(std::size_t offset, std::string_view cause)>;

  /// Faults are reported by line and column of `what`, such as "grammar".
  Scanner(std::string_view text, std::string_view what);
  Scanner(std::string_view text, Complaint complain)
      : text_(text), complain_(std::move(complain)) {}

  [[nodiscard]] std::size_t offset() const { return offset_; }
  [[nodiscard]] std::string_view rest() const { return text_.substr(offset_); }
  [[nodiscard]] bool done() const { return offset_ == text_.size(); }
  /// Whether the next byte is one of these.
  [[nodiscard]] bool at(std::string_view bytes) const {
    return !done() && bytes.find(text_[offset_]) != std::string_view::npos;
  }

  /// Goes past `word` if it comes next.
  bool take(std::string_view word);
  void expect(std::string_view word);
  std::string_view take_while(std::string_view bytes);
  /// Goes past `end`, and gives what came before it.
  std::optional<std::string_view> take_until(std::string_view end);
  Symbol take_character();
  /// A character's number: so many hex digits, or any number of them in braces.
  Symbol take_hex(std::size_t digits);

  /// Calls `parse` one level deeper, within kMostNesting.
  template <class Parse>
  auto nested(const Parse& parse) {
    descend();
    auto result = parse();
    --depth_;
    return result;
  }

  [[noreturn]] void fail_at(std::size_t offset, std::string_view cause) const;
  /// Says that `wanted` should have come next.
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

 private:
  void descend();

  std::string_view text_;
  Complaint complain_;
  std::size_t offset_ = 0;
  int depth_ = 0;
};

inline constexpr std::string_view kDigits = "0123456789";
inline constexpr std::string_view kWordBytes =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
inline constexpr std::string_view kSpaceBytes = " \t\n\v\f\r";

}  // namespace godwit::grammar
