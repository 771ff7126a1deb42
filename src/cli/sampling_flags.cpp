#include "cli/sampling_flags.hpp"

#include <limits>

namespace godwit::cli {
namespace {

constexpr float kMostShift = 1000;

/// TOKEN=X, where X may be -inf.
void read_bias(const std::string& text, Sampling& sampling) {
  const std::size_t sign = text.find('=');
  if (sign == std::string::npos) refuse("TOKEN=NUMBER or TOKEN=-inf", text);
  const std::string amount = text.substr(sign + 1);
  sampling.bias[parse_number(text.substr(0, sign), 0)] =
      amount == "-inf" ? -std::numeric_limits<float>::infinity()
                       : parse_number(amount, -kMostShift, kMostShift);
}

std::optional<std::uint64_t> read_seed(const std::string& text) {
  if (text == "-1") return std::nullopt;
  if (text.starts_with('-')) refuse("a whole number of 0 or more, or -1", text);
  return parse_number<std::uint64_t>(text, 0);
}

void add_truncation_flags(Command command, SamplingFlags& flags) {
  Sampling& sampling = flags.sampling;
  const Flag top_k =
      command.number("--top-k", sampling.top_k, "Draw from this many tokens at most; 0 is all", 0);
  const Flag top_p = command.number("--top-p", flags.top_p,
                                    "Draw from the fewest tokens that hold this probability", 0, 1);
  const Flag typical_p =
      command
          .number("--typical-p", sampling.typical_p,
                  "The same, from the tokens whose surprise is nearest the entropy", 0, 1)
          .excludes(top_p);
  const Flag min_p =
      command.number("--min-p", sampling.min_p,
                     "Draw from tokens at least this share as likely as the best", 0, 1);
  const Flag mirostat =
      command.number("--mirostat", flags.mirostat_tau, "Steer surprise to so many bits", 0.01, 100)
          .excludes(top_k)
          .excludes(top_p)
          .excludes(typical_p)
          .excludes(min_p);
  command.number("--mirostat-rate", flags.mirostat_rate, "How fast it steers", 0, 1)
      .needs(mirostat);
}

std::string speed(const char* phase, std::int64_t tokens, double seconds) {
  if (tokens <= 0 || seconds <= 0) return "";
  return fmt::format("{}: {} token{} at {:.1f} tokens/s. ", phase, tokens, tokens == 1 ? "" : "s",
                     static_cast<double>(tokens) / seconds);
}

}  // namespace

Sampling SamplingFlags::chosen(float penalty) const {
  Sampling result = sampling;
  result.penalties.presence = presence.value_or(penalty);
  result.penalties.frequency = frequency.value_or(penalty);
  if (mirostat_tau) result.mirostat = {*mirostat_tau, mirostat_rate};
  if (!mirostat_tau && sampling.typical_p == 1) result.top_p = top_p;
  return result;
}

void add_sampling_flags(Command command, SamplingFlags& flags) {
  Sampling& sampling = flags.sampling;
  command.number("-n,--max-tokens", flags.max_tokens, "The most tokens to generate", 0);
  const auto add_stop = [&](const std::string& text) {
    if (text.empty()) refuse("some text", text);
    flags.stop.push_back(text);
  };
  command.option("--stop", "TEXT", add_stop, "End before this text. Repeatable").repeatable();
  command.number("--temp,--temperature", sampling.temperature, "0 always takes the likeliest token",
                 0);
  add_truncation_flags(command, flags);
  command.toggle("--temperature-last", sampling.temperature_last,
                 "Choose the candidates before the temperature applies, as ai00 does");
  command.number("--presence-penalty", flags.presence,
                 "Taken from the logit of a token that has appeared", -kMostShift, kMostShift);
  command.number("--frequency-penalty", flags.frequency, "Taken for each time that it has",
                 -kMostShift, kMostShift);
  command.number("--penalty-decay", sampling.penalties.decay,
                 "Multiplies the penalties after each token, as in ai00", 0, 1);
  const auto add_bias = [&](const std::string& text) { read_bias(text, sampling); };
  command
      .option("--logit-bias", "TOKEN=X", add_bias,
              "Add to the logit of a token id; -inf bans it. Repeatable")
      .repeatable();
  const auto set_seed = [&](const std::string& text) { sampling.seed = read_seed(text); };
  command.option("--seed", "N", set_seed, "By default or with -1, a random one");
}

std::string describe(const Outcome& outcome) {
  const Usage& usage = outcome.usage;
  // The first token comes out of the prompt's last step.
  return speed("Prefill", usage.prompt_tokens - usage.cached_tokens, outcome.timings.prompt) +
         speed("Decode", usage.generated_tokens - 1, outcome.timings.generation) +
         fmt::format("Seed: {}.", outcome.seed);
}

}  // namespace godwit::cli
