#pragma once

#include <compare>
#include <cstdint>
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

/// The shortest digits that read back as `value`, with no exponent.
std::string decimal_of(double value);

/// The numbers that meet all of these.
struct Numbers {
  bool integers = false;
  std::vector<Bound> bounds;
  std::vector<std::uint32_t> divisors;  ///< With any divisor, the numbers are integers.

  [[nodiscard]] bool admits(double number) const;
  auto operator<=>(const Numbers&) const = default;
};

Expr json_numbers(const Numbers& numbers, Rules& rules);

}  // namespace godwit::grammar
