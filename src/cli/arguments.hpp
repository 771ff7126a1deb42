#pragma once

#include <charconv>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include <fast_float/fast_float.h>
#include <fmt/core.h>

#include "cli/outline.hpp"

// How a command declares its flags, without the cost of compiling CLI11.

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace godwit::cli {

/// A usage error, which ends the program with status 2. If a flag's reader throws it, the flag's
/// name is added.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws UsageError.
[[noreturn]] void refuse(const std::string& expected, const std::string& text);

/// Parses all of `text` as a number within the bounds. Throws UsageError, also for NaN.
template <class T>
T parse_number(const std::string& text, T low, T high = std::numeric_limits<T>::max()) {
  T value{};
  const auto [end, error] = [&] {
    if constexpr (std::is_integral_v<T>) {
      return std::from_chars(text.data(), text.data() + text.size(), value);
    } else {  // libc++ reads only whole numbers.
      return fast_float::from_chars(text.data(), text.data() + text.size(), value);
    }
  }();
  if (error == std::errc{} && end == text.data() + text.size() && value >= low && value <= high)
    return value;
  const char* kind = std::is_integral_v<T> ? "a whole number" : "a number";
  refuse(high == std::numeric_limits<T>::max() ? fmt::format("{} of {} or more", kind, low)
                                               : fmt::format("{} from {} to {}", kind, low, high),
         text);
}

/// A flag that has been declared. Each call refines it, and returns it.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag required();
  Flag needs(Flag other);
  Flag excludes(Flag other);
  /// The flag may be given many times, and its reader is called for each.
  Flag repeatable();
  /// The environment variable that is used if the flag is absent.
  Flag environment(const char* variable);
  /// What the help shows as its default. Empty shows none.
  Flag shows_default(const std::string& text);

 private:
  CLI::Option* option_;
};

/// The program, one of its commands, or a group of flags. `names` are as in "-m,--model"; without
/// dashes, they name a positional argument. A target's value at declaration is the default.
class Command {
 public:
  using Reader = std::function<void(const std::string&)>;

  explicit Command(CLI::App* app) : app_(app) {}

  Command subcommand(const char* name, const char* help);
  /// A group of which exactly one flag must be given.
  Command one_of(const char* title);

  void runs(std::function<void()> action);
  /// Sets the command's action. Returns the flags that `action` will get, as targets for the calls
  /// below.
  template <class Flags>
  Flags& runs(void (*action)(const Flags&)) {
    const auto flags = std::make_shared<Flags>();
    runs([flags, action] { action(*flags); });
    return *flags;
  }

  /// Its subcommands and their flags.
  [[nodiscard]] std::vector<CommandOutline> outline() const;
  /// Whether the command line has this flag, which is named with its dashes.
  [[nodiscard]] bool given(const char* name) const;
  /// Applies the command line's flags to their readers and targets again.
  void read_again();

  /// `value` names the value in the help. `read` may throw UsageError.
  Flag option(const char* names, const std::string& value, Reader read, const char* help);
  /// A flag without a value.
  Flag toggle(const char* names, bool& target, const char* help);
  Flag text(const char* names, std::string& target, const char* help);
  /// Text that may not be empty.
  Flag name(const char* names, std::string& target, const char* help);
  Flag name(const char* names, std::filesystem::path& target, const char* help);
  /// One of `choices`, which are in lower case, given in any case.
  Flag choice(const char* names, std::vector<std::string> choices, Reader read, const char* help);
  /// Values separated by commas or spaces, or given over several uses. They replace the defaults.
  /// `check` may throw UsageError.
  Flag list(const char* names, const std::string& value, std::vector<std::string>& target,
            Reader check, const char* help);

  /// The help shows no default that is out of range or the largest of its type: both mean "unset".
  template <class T>
  Flag number(const char* names, T& target, const char* help, std::type_identity_t<T> low,
              std::type_identity_t<T> high = std::numeric_limits<T>::max()) {
    const bool shown = target >= low && target != std::numeric_limits<T>::max();
    return bounded(names, target, help, low, high)
        .shows_default(shown ? fmt::format("{}", target) : "");
  }
  template <class T>
  Flag number(const char* names, std::optional<T>& target, const char* help,
              std::type_identity_t<T> low,
              std::type_identity_t<T> high = std::numeric_limits<T>::max()) {
    return bounded(names, target, help, low, high)
        .shows_default(target ? fmt::format("{}", *target) : "");
  }

 private:
  template <class T>
  Flag bounded(const char* names, auto& target, const char* help, T low, T high) {
    const auto read = [&target, low, high](const std::string& text) {
      target = parse_number(text, low, high);
    };
    return option(names, std::is_integral_v<T> ? "N" : "X", read, help);
  }

  CLI::App* app_;
};

/// Parses the arguments against the commands that `declare` adds, and runs the chosen one. Returns
/// 0, or 2 after explaining a usage error. Other failures are thrown.
int run(int argc, const char* const* argv, void (*declare)(Command program));

}  // namespace godwit::cli
