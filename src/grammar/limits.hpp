#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.hpp"

// docs/limits.md lists these.

namespace godwit::grammar {

inline constexpr std::size_t kMostSourceBytes = 1 << 20;
/// Of brackets in a grammar or a regex, and of arrays and objects in a schema's text.
inline constexpr int kMostNesting = 128;
/// Of one object in a schema's text.
inline constexpr int kMostMembers = 5000;
/// Each combination of alternatives counts as one.
inline constexpr std::size_t kMostSubschemas = 50'000;
/// Of one deterministic automaton.
inline constexpr std::size_t kMostStates = 100'000;
/// Of multipleOf, whose automaton has a state for each remainder.
inline constexpr std::size_t kMostDivisor = 50'000;
/// Of the digits of a multipleOf, read as a whole number, if its multiples may have a fraction.
inline constexpr std::size_t kMostDecimalDivisor = 2'000;
inline constexpr int kMostDivisorDecimals = 9;
inline constexpr std::size_t kMostNodes = 2'000'000;

inline constexpr std::int64_t kMostCompileSteps = 30'000'000;
inline constexpr std::int64_t kMostTokenSteps = 20'000'000;

/// The parser states and masks that one grammar keeps, and that all cached grammars keep together.
inline constexpr std::size_t kGrammarCacheBytes = 64 << 20;
inline constexpr std::size_t kCacheBytes = 256 << 20;
inline constexpr std::size_t kCachedGrammars = 256;

/// Bounds work by counting it, so that a refusal does not depend on the machine or its load.
class Budget {
 public:
  /// `task` completes "The grammar takes too many steps ...".
  Budget(std::int64_t steps, std::string_view task) : limit_(steps), task_(task) {}

  void spend(std::size_t steps) {
    spent_ += static_cast<std::int64_t>(steps);
    if (spent_ > limit_) {
      fail(ErrorCode::InvalidArgument,
           "The grammar takes more than {} steps {}, which is the limit. Make it smaller or less "
           "ambiguous.",
           limit_, task_);
    }
  }

  void renew() { spent_ = 0; }

 private:
  std::int64_t limit_;
  std::string_view task_;
  std::int64_t spent_ = 0;
};

}  // namespace godwit::grammar
