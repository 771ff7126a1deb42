#include "grammar/json_numbers.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "base/ascii.hpp"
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

/// Divides a number without an exponent, as it reads the digits.
struct Division {
  std::uint64_t remainder = 0;
  int decimals = -1;      ///< Those read so far, as far as that matters; -1 before the point.
  bool too_fine = false;  ///< It has a digit other than 0 beyond the divisor's decimals.

  auto operator<=>(const Division&) const = default;

  [[nodiscard]] Division after(char c, const Divisor& divisor) const {
    if (c == '-' || too_fine) return *this;
    if (c == '.') return {remainder, 0};
    if (decimals == divisor.decimals) return c == '0' ? *this : Division{0, 0, true};
    return {(10 * remainder + (c - '0')) % divisor.units, decimals < 0 ? -1 : decimals + 1};
  }

  [[nodiscard]] bool meets(const Divisor& divisor) const {
    std::uint64_t left = remainder;
    for (int i = std::max(decimals, 0); i < divisor.decimals; ++i) left = 10 * left % divisor.units;
    return (left == 0 && !too_fine) != divisor.excluded;
  }
};

Dfa multiples_of(const Divisor& divisor, bool integers, Budget& budget) {
  return explore(Division(), budget, [&](const Division& here, const auto& edge) {
    if (here == Division()) edge(SymbolSet::of('-'), here);
    if (here.decimals < 0 && !integers) edge(SymbolSet::of('.'), here.after('.', divisor));
    for (char c = '0'; c <= '9'; ++c) edge(SymbolSet::of(c), here.after(c, divisor));
    return here.meets(divisor);
  });
}

/// Those of `written` that meet the bounds and the divisors.
Expr narrowed(const Expr& written, bool integers, const Numbers& numbers, Rules& rules) {
  Budget& budget = rules.budget();
  Dfa dfa = determinize(written, budget);
  for (const Bound& bound : numbers.bounds)
    dfa = intersect(dfa, Comparison(bound, integers).automaton(budget), budget);
  for (const Divisor& divisor : numbers.divisors)
    dfa = intersect(dfa, multiples_of(divisor, integers, budget), budget);
  return rules.write(dfa, Writing::Bytes);
}

/// A multiple with a fraction has no more digits than a double keeps, so it is still one when
/// parsed.
Expr multiples(const Numbers& numbers, Rules& rules) {
  constexpr int kUsualDecimals = 6;
  Expr whole = narrowed(integer(), true, numbers, rules);
  int decimals = 0;
  for (const Divisor& divisor : numbers.divisors) {
    if (divisor.units > kMostDecimalDivisor) return whole;
    if (!divisor.excluded) decimals = std::max({decimals, divisor.decimals, 1});
  }
  if (numbers.integers) return whole;
  if (decimals == 0) decimals = kUsualDecimals;
  const Expr digit = one_of({'0', '9'});
  const Expr leading = sequence(
      {one_of({'1', '9'}), repeat(digit, 0, std::numeric_limits<double>::digits10 - decimals - 1)});
  const Expr fractions = sequence({maybe(literal("-")), choice({literal("0"), leading}),
                                   literal("."), repeat(digit, 1, decimals)});
  return choice({whole, narrowed(fractions, false, numbers, rules)});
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

std::optional<Divisor> divisor_of(double value) {
  std::string text = decimal_of(value);
  const std::size_t point = std::min(text.find('.'), text.size());
  text.erase(point, 1);
  const auto decimals = static_cast<int>(text.size() - point);
  const std::optional<int> units =
      parse_within(text, 1, static_cast<int>(decimals == 0 ? kMostDivisor : kMostDecimalDivisor));
  if (!units || decimals > kMostDivisorDecimals) return std::nullopt;
  return Divisor{static_cast<std::uint32_t>(*units), decimals};
}

bool Numbers::admits(double number) const {
  const auto divides = [&](const Divisor& divisor) {
    Division division;
    for (const char c : decimal_of(number)) division = division.after(c, divisor);
    return division.meets(divisor);
  };
  return std::ranges::all_of(bounds, [&](const Bound& bound) { return bound.admits(number); }) &&
         std::ranges::all_of(divisors, divides);
}

bool Numbers::plainly_empty() const {
  const Bound *least = nullptr, *most = nullptr;
  for (const Bound& bound : bounds) {
    const Bound*& tightest = bound.upper ? most : least;
    if (tightest == nullptr || !bound.admits(tightest->value)) tightest = &bound;
  }
  return least != nullptr && most != nullptr &&
         !(least->admits(most->value) && most->admits(least->value));
}

Expr json_numbers(const Numbers& numbers, Rules& rules) {
  constexpr std::size_t kExponentSteps = 3000;
  if (!numbers.divisors.empty()) return multiples(numbers, rules);
  if (numbers.integers)
    return numbers.bounds.empty() ? integer() : narrowed(integer(), true, numbers, rules);
  rules.budget().spend(kExponentSteps);
  const Expr plain = sequence({integer(), fraction()});
  if (numbers.bounds.empty())
    return sequence({plain, maybe(exponent({0, 999}, {0, kLargestExponent + 1}))});
  return choice({narrowed(plain, false, numbers, rules), scientific(numbers, 1, rules),
                 scientific(numbers, -1, rules)});
}

}  // namespace godwit::grammar
