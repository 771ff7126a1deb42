#include "cli/sampling_flags.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "engine/sampling_options.hpp"

namespace godwit::cli {
namespace {

template <class T>
T parse_option(const std::string& text, const SamplingOption& option) {
  return parse_number(text, static_cast<T>(option.range.least), static_cast<T>(option.range.most));
}

/// Declares the flag of a sampling option, by the type of its field.
class FlagMaker {
 public:
  FlagMaker(Command command, SamplingFlags& flags) : command_(command), flags_(flags) {}

  void add(const SamplingOption& option, auto& field) {
    Flag flag = declare(option, field);
    for (const std::string_view other : option.excludes) {
      if (!other.empty()) flag.excludes(declared_.at(other));
    }
    declared_.emplace(option.name, flag);
  }

 private:
  static std::string flag_name(const SamplingOption& option) {
    std::string name = std::string("--") + option.name;
    std::ranges::replace(name, '_', '-');
    return name == "--temperature" ? "--temp," + name : name;
  }

  Flag with_value(const SamplingOption& option, const char* value, Command::Reader read,
                  const std::string& more_help = "") {
    const auto read_and_note = [&given = flags_.given, name = option.name,
                                read = std::move(read)](const std::string& text) {
      given.insert(name);
      read(text);
    };
    return command_.option(flag_name(option).c_str(), value, read_and_note,
                           (option.description + more_help).c_str());
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  Flag declare(const SamplingOption& option, T& field) {
    const auto read = [option, &field](const std::string& text) {
      field = parse_option<T>(text, option);
    };
    return with_value(option, std::is_integral_v<T> ? "N" : "X", read)
        .shows_default(fmt::to_string(field));
  }

  Flag declare(const SamplingOption& option, bool& field) {
    return command_.toggle(flag_name(option).c_str(), field, option.description);
  }

  Flag declare(const SamplingOption& option, std::optional<float>& field) {
    const auto read = [option, &field](const std::string& text) {
      field = parse_option<float>(text, option);
    };
    return with_value(option, "X", read).shows_default(field ? fmt::to_string(*field) : "");
  }

  Flag declare(const SamplingOption& option, LogitBias& bias) {
    const auto read = [option, &bias](const std::string& text) {
      const std::size_t sign = text.find('=');
      if (sign == std::string::npos) refuse("TOKEN=NUMBER or TOKEN=-inf", text);
      const std::string amount = text.substr(sign + 1);
      bias[parse_number(text.substr(0, sign), 0)] = amount == "-inf"
                                                        ? -std::numeric_limits<float>::infinity()
                                                        : parse_option<float>(amount, option);
    };
    return with_value(option, "TOKEN=X", read, "; -inf bans it. Repeatable").repeatable();
  }

  Flag declare(const SamplingOption& option, std::optional<Mirostat>& mirostat) {
    const auto set = [&mirostat](float Mirostat::* field, float least, float most) {
      return [&mirostat, field, least, most](const std::string& text) {
        mirostat = mirostat.value_or(Mirostat());
        (*mirostat).*field = parse_number(text, least, most);
      };
    };
    const Flag tau = with_value(option, "X", set(&Mirostat::tau, 0.01F, 100));
    command_.option("--mirostat-rate", "X", set(&Mirostat::rate, 0, 1), "How fast it steers")
        .shows_default(fmt::to_string(Mirostat().rate))
        .needs(tau);
    return tau;
  }

  Flag declare(const SamplingOption& option, Seed& seed) {
    return with_value(option, "N", [&seed](const std::string& text) {
      if (text != "-1" && text.starts_with('-')) refuse("a whole number of 0 or more, or -1", text);
      seed = text == "-1" ? Seed() : parse_number<std::uint64_t>(text, 0);
    });
  }

  Command command_;
  SamplingFlags& flags_;
  std::map<std::string_view, Flag> declared_;
};

std::string speed(const char* phase, std::int64_t tokens, double seconds) {
  if (tokens <= 0 || seconds <= 0) return "";
  return fmt::format("{}: {} token{} at {:.1f} tokens/s. ", phase, tokens, tokens == 1 ? "" : "s",
                     static_cast<double>(tokens) / seconds);
}

}  // namespace

Sampling SamplingFlags::chosen(float penalty) const {
  Sampling result = sampling;
  if (!given.contains("presence_penalty")) result.penalties.presence = penalty;
  if (!given.contains("frequency_penalty")) result.penalties.frequency = penalty;
  // Drop the default if an option that excludes it was given.
  if (result.mirostat || result.typical_p < 1) result.top_p = 1;
  return result;
}

bool SamplingFlags::sets_sampler() const {
  return given.size() > given.count("seed") || sampling.temperature_last;
}

void add_sampler_flags(Command command, SamplingFlags& flags) {
  FlagMaker maker(command, flags);
  for_each_sampling_option(
      flags.sampling, [&](const SamplingOption& option, auto& field) { maker.add(option, field); });
}

void add_sampling_flags(Command command, SamplingFlags& flags) {
  command.number("-n,--max-tokens", flags.max_tokens, "The most tokens to generate", 0);
  const auto add_stop = [&](const std::string& text) {
    if (text.empty()) refuse("some text", text);
    flags.stop.push_back(text);
  };
  command.option("--stop", "TEXT", add_stop, "End before this text. Repeatable").repeatable();
  add_sampler_flags(command, flags);
}

std::string describe(const Outcome& outcome) {
  const Usage& usage = outcome.usage;
  // The first token comes out of the prompt's last step.
  return speed("Prefill", usage.prompt_tokens - usage.cached_tokens, outcome.timings.prompt) +
         speed("Decode", usage.generated_tokens - 1, outcome.timings.generation) +
         fmt::format("Seed: {}.", outcome.seed);
}

}  // namespace godwit::cli
