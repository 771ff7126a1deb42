#include "grammar/json_numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "grammar/spelling.hpp"

namespace godwit::grammar {
namespace {

constexpr int kLargestExponent = std::numeric_limits<double>::max_exponent10 - 1;

Expr digits(std::uint32_t least) { return repeat(one_of({'0', '9'}), least); }
Expr fraction() { return maybe(sequence({literal("."), digits(1)})); }

Expr integer() {
  return sequence(
      {maybe(literal("-")), choice({literal("0"), sequence({one_of({'1', '9'}), digits(0)})})});
}

Expr exponent(const SymbolSet& below_zero, const SymbolSet& above_zero) {
  const auto spell = [](const SymbolSet& values) {
    return choice(
        {decimal_spelling(values, 1), decimal_spelling(values, 2), decimal_spelling(values, 3)});
  };
  return sequence(
      {one_of(SymbolSet::of("eE")), choice({sequence({literal("-"), spell(below_zero)}),
                                            sequence({maybe(literal("+")), spell(above_zero)})})});
}

/// Compares a number without an exponent to a bound, as it reads the digits.
class Comparison {
 public:
  Comparison(const Bound& bound, bool integers)
      : upper_(bound.upper), exclusive_(bound.exclusive), integers_(integers) {
    std::string decimal = bound.decimal;
    if (exclusive_ && !integers) {
      // Digits just short of the bound would be rounded to it when they are parsed.
      constexpr double kLargest = std::numeric_limits<double>::max();
      decimal = decimal_of(std::nextafter(bound.value, upper_ ? -kLargest : kLargest));
      exclusive_ = false;
    }
    negative_ = decimal[0] == '-' && decimal != "-0";
    decimal.erase(0, decimal.find_first_not_of('-'));
    whole_ = decimal.substr(0, decimal.find('.'));
    if (whole_.size() < decimal.size()) fraction_ = decimal.substr(whole_.size() + 1);
  }

  [[nodiscard]] Dfa automaton(Budget& budget) const {
    return explore(Reading(), budget, [&](const Reading& here, const auto& edge) {
      if (here.part == Part::Start && !here.negative) edge(SymbolSet::of('-'), {.negative = true});
      if (here.part == Part::Whole && !integers_) edge(SymbolSet::of('.'), after_point(here));
      if (here.part != Part::Whole || !here.zero) {
        for (char c = '0'; c <= '9'; ++c) edge(SymbolSet::of(c), after_digit(here, c));
      }
      return accepts(here);
    });
  }

 private:
  enum class Part { Start, Whole, Point, Fraction };

  struct Reading {
    Part part = Part::Start;
    bool negative = false;
    bool zero = true;       ///< All digits so far are zeros.
    std::size_t count = 0;  ///< The digits of this part, as far as that matters.
    int order = 0;          ///< Below 0 if the digits so far are less than the bound's.

    auto operator<=>(const Reading&) const = default;
  };

  static int compare(std::size_t a, std::size_t b) { return a < b ? -1 : a > b ? 1 : 0; }

  [[nodiscard]] Reading after_digit(Reading next, char digit) const {
    const bool whole = next.part <= Part::Whole;
    const std::string& limit = whole ? whole_ : fraction_;
    if (next.order == 0) {
      next.order = compare(digit, next.count < limit.size() ? limit[next.count] : '0');
    }
    next.count = std::min(next.count + 1, limit.size() + (whole ? 1 : 0));
    if (whole && next.count > limit.size()) next.order = 1;
    if (!whole && next.order != 0) next.count = 0;
    next.part = whole ? Part::Whole : Part::Fraction;
    next.zero = next.zero && digit == '0';
    return next;
  }

  [[nodiscard]] Reading after_point(Reading next) const {
    if (next.count != whole_.size()) next.order = compare(next.count, whole_.size());
    next.part = Part::Point;
    next.count = 0;
    return next;
  }

  [[nodiscard]] bool accepts(Reading end) const {
    if (end.part == Part::Start || end.part == Part::Point) return false;
    if (end.negative && end.zero) return false;
    if (end.part == Part::Whole) end = after_point(end);
    const int size = end.order != 0 ? end.order : compare(end.count, fraction_.size());
    const int order = (end.negative == negative_ ? size : 1) * (end.negative ? -1 : 1);
    return order == 0 ? !exclusive_ : (order < 0) == upper_;
  }

  bool upper_;
  bool exclusive_;
  bool integers_;
  bool negative_ = false;
  std::string whole_;
  std::string fraction_;
};

Dfa multiples_of(std::uint32_t divisor, Budget& budget) {
  return explore(std::uint64_t{0}, budget, [&](std::uint64_t remainder, const auto& edge) {
    if (remainder == 0) edge(SymbolSet::of('-'), 0);
    for (Symbol digit = 0; digit < 10; ++digit) {
      edge(SymbolSet::of('0' + digit), (10 * remainder + digit) % divisor);
    }
    return remainder == 0;
  });
}

/// A bound as its leading digits, from 1 to 10 in size, and their power of ten.
struct ScaledBound {
  Bound whole, digits;
  std::optional<int> power;  ///< Unset for zero.

  explicit ScaledBound(const Bound& bound) : whole(bound), digits{.upper = bound.upper} {
    constexpr double kLargest = std::numeric_limits<double>::max();
    const double value = bound.exclusive
                             ? std::nextafter(bound.value, bound.upper ? -kLargest : kLargest)
                             : bound.value;
    if (value == 0) return;
    std::array<char, 32> buffer{};
    const std::string text(
        buffer.data(),
        std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::scientific).ptr);
    digits.decimal = text.substr(0, text.find('e'));
    power = std::stoi(text.substr(text.find('e') + 1));
  }
};

/// Numbers of one sign as programs print them, such as 1.5e-07.
Expr scientific(const Numbers& numbers, double sign, Rules& rules) {
  Budget& budget = rules.budget();
  const std::vector<ScaledBound> bounds(numbers.bounds.begin(), numbers.bounds.end());
  const Expr digits = sequence({literal(sign < 0 ? "-" : ""), one_of({'1', '9'}), fraction()});
  std::vector<Expr> options;
  std::vector<SymbolSet::Range> below_zero, above_zero;  // The powers that take any digits.
  for (int power = -kLargestExponent; power <= kLargestExponent; ++power) {
    budget.spend(bounds.size());
    const double middle = sign * 5 * std::pow(10.0, power);
    const auto cuts = [&](const ScaledBound& bound) {
      return bound.power == power && bound.whole.value * sign > 0;
    };
    const auto excludes = [&](const ScaledBound& bound) {
      return !cuts(bound) && !bound.whole.admits(middle);
    };
    if (std::ranges::any_of(bounds, excludes)) continue;
    const auto size = static_cast<Symbol>(std::abs(power));
    if (std::ranges::none_of(bounds, cuts)) {
      (power < 0 ? below_zero : above_zero).push_back({size, size});
      continue;
    }
    Dfa fitting = determinize(digits, budget);
    for (const ScaledBound& bound : bounds) {
      if (cuts(bound))
        fitting = intersect(fitting, Comparison(bound.digits, false).automaton(budget), budget);
    }
    const SymbolSet only = SymbolSet::of(size);
    options.push_back(sequence({rules.write(fitting, Writing::Bytes),
                                power < 0 ? exponent(only, {}) : exponent({}, only)}));
  }
  options.push_back(sequence({digits, exponent(SymbolSet(below_zero), SymbolSet(above_zero))}));
  return choice(std::move(options));
}

}  // namespace

std::string decimal_of(double value) {
  std::array<char, 400> text{};
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr};
}

bool Numbers::admits(double number) const {
  return std::ranges::all_of(bounds, [&](const Bound& bound) { return bound.admits(number); }) &&
         std::ranges::all_of(divisors, [&](double each) { return std::fmod(number, each) == 0; });
}

Expr json_numbers(const Numbers& numbers, Rules& rules) {
  constexpr std::size_t kExponentSteps = 3000;
  const bool integers = numbers.integers || !numbers.divisors.empty();
  Budget& budget = rules.budget();
  if (!integers) budget.spend(kExponentSteps);
  Expr plain = integers ? integer() : sequence({integer(), fraction()});
  if (numbers.bounds.empty() && numbers.divisors.empty()) {
    if (integers) return plain;
    return sequence({plain, maybe(exponent({0, 999}, {0, kLargestExponent + 1}))});
  }

  Dfa dfa = determinize(plain, budget);
  for (const Bound& bound : numbers.bounds) {
    dfa = intersect(dfa, Comparison(bound, integers).automaton(budget), budget);
  }
  for (const std::uint32_t divisor : numbers.divisors) {
    dfa = intersect(dfa, multiples_of(divisor, budget), budget);
  }
  Expr bounded = rules.write(dfa, Writing::Bytes);
  if (numbers.integers) return bounded;
  if (integers) return sequence({bounded, maybe(literal(".0"))});
  return choice({bounded, scientific(numbers, 1, rules), scientific(numbers, -1, rules)});
}

}  // namespace godwit::grammar
