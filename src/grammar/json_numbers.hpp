#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "grammar/rules.hpp"

namespace godwit::grammar {

struct Bound {
  double value = 0;
  std::string decimal;  ///< The same with no exponent. It keeps every digit of a large integer.
  bool upper = false;
  bool exclusive = false;

  [[nodiscard]] bool admits(double number) const {
    return number == value ? !exclusive : (number < value) == upper;
  }
  auto operator<=>(const Bound&) const = default;
};

/// The multiples of `units` / 10^`decimals`, by exact decimal arithmetic.
struct Divisor {
  std::uint32_t units = 1;
  int decimals = 0;
  bool excluded = false;  ///< It stands for all other numbers instead.

  auto operator<=>(const Divisor&) const = default;
};

/// Nothing for a divisor past the limits.
std::optional<Divisor> divisor_of(double value);

/// The shortest digits that read back as `value`, with no exponent.
std::string decimal_of(double value);

/// The numbers that meet all of these.
struct Numbers {
  bool integers = false;
  std::vector<Bound> bounds;
  std::vector<Divisor> divisors;

  [[nodiscard]] bool admits(double number) const;
  /// Whether two of its bounds contradict each other.
  [[nodiscard]] bool plainly_empty() const;
  auto operator<=>(const Numbers&) const = default;
};

Expr json_numbers(const Numbers& numbers, Rules& rules);

}  // namespace godwit::grammar
