#include "server/core/sampling_fields.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "engine/sampling_options.hpp"

namespace godwit::server {
namespace {

/// A sampler of other servers' that Godwit lacks, and the range of values that turn it off.
struct LackingSampler {
  std::string_view name;
  double least = 0;
  double most = 0;
};

constexpr auto kLackingSamplers = std::to_array<LackingSampler>({
    {"adaptive_target", -1, 0},
    {"allowed_token_ids"},
    {"bad_words"},
    {"banned_strings"},
    {"banned_tokens"},
    {"custom_token_bans"},
    {"dry_multiplier"},
    {"dynamic_temperature"},
    {"dynatemp"},
    {"dynatemp_range"},
    {"encoder_repetition_penalty", 1, 1},
    {"epsilon_cutoff"},
    {"eta_cutoff"},
    {"global_penalty"},
    {"guidance_scale", 1, 1},
    {"length_penalty", 1, 1},
    {"logits_processors"},
    {"no_repeat_ngram_size"},
    {"nsigma", -1, 0},
    {"num_beams", 1, 1},
    {"penalty_alpha"},
    {"skew"},
    {"smoothing_factor"},
    {"tfs", 1, 1},
    {"tfs_z", 1, 1},
    {"top_a"},
    {"top_n_sigma", -1, 0},
    {"use_beam_search"},
    {"xtc_probability"},
});

/// The option's own name, and then those that other servers give it.
Names names_of(std::string_view option) {
  if (option == "repetition_penalty") return {option, "repeat_penalty", "rep_pen"};
  if (option == "repetition_window") return {option, "repetition_penalty_range", "rep_pen_range"};
  if (option == "typical_p") return {option, "typical"};
  if (option == "mirostat") return {option, "mirostat_mode"};
  return {option};
}

void refuse_lacking_samplers(const Field& fields) {
  for (const auto& [name, least, most] : kLackingSamplers) {
    const Field field = fields[name];
    if (field.empty()) continue;
    const bool is_flag = field.is_boolean();
    const double value = is_flag             ? static_cast<double>(field.boolean())
                         : field.is_number() ? field.number()
                                             : std::nan("");
    if (value >= least && value <= most) continue;
    field.refuse(fmt::format("is a sampler that Godwit lacks. Leave it out{}",
                             field.is_number() ? fmt::format(", or give {}", most) : ""),
                 "unsupported_parameter");
  }
}

/// llama.cpp and Ollama give a version, and its settings beside it.
std::optional<Mirostat> read_mirostat(const Field& field, const Field& fields) {
  if (field.is_boolean() && !field.boolean()) return std::nullopt;
  if (field.is_number()) {
    const int version = field.integer(0, 2);
    if (version == 1) field.refuse("is supported only as version 2", "unsupported_value");
    if (version == 0) return std::nullopt;
    return Mirostat{fields["mirostat_tau"].number_or(5, 0),
                    fields["mirostat_eta"].number_or(0.1F, 0)};
  }
  field.check_names({"tau", "rate"});
  const Mirostat usual;
  return Mirostat{field["tau"].number_or(usual.tau, 0), field["rate"].number_or(usual.rate, 0)};
}

/// Returns whether a sampler was set. A seed is none.
bool read_options(const Field& fields, int vocabulary, Sampling& sampling) {
  bool any = false;
  for_each_sampling_option(sampling, [&](const SamplingOption& option, auto& target) {
    const Field field = fields.any_of(names_of(option.name));
    if (!field) return;
    const SamplingOption::Range range = option.http_range.value_or(option.range);
    const auto number = [&] {
      return field.number(static_cast<float>(range.least), static_cast<float>(range.most));
    };
    bool is_sampler = true;
    Overloads{
        [&](float& value) { value = number(); },
        [&](std::optional<float>& value) { value = number(); },
        [&](bool& value) { value = field.boolean(); },
        [&](int& value) {
          value =
              std::max(field.integer(static_cast<int>(range.least), static_cast<int>(range.most)),
                       static_cast<int>(option.range.least));
        },
        [&](LogitBias& bias) {
          if (!field.is_array() || !field.empty())
            bias = field.token_numbers(vocabulary, static_cast<float>(range.most));
          is_sampler = !bias.empty();
        },
        [&](std::optional<Mirostat>& mirostat) {
          mirostat = read_mirostat(field, fields);
          is_sampler = mirostat.has_value();
          if (!mirostat || !field.is_number()) return;
          // Where mirostat is a number, it replaces the filters, which clients send all the same.
          sampling = {.penalties = sampling.penalties,
                      .bias = sampling.bias,
                      .temperature = sampling.temperature,
                      .mirostat = mirostat};
        },
        [&](Seed& seed) {
          seed = field.bits();
          is_sampler = false;
        },
    }(target);
    any |= is_sampler;
  });
  return any;
}

std::vector<std::string> read_stops(const Field& field) {
  constexpr std::size_t kMostBytes = 16 << 10;
  std::vector<std::string> stops;
  std::size_t bytes = 0;
  for (const Field& stop : field.list()) {
    bytes += stop.string().size();
    if (bytes > kMostBytes)
      field.refuse(fmt::format("may have {} bytes in all", kMostBytes), "invalid_value");
    if (!stop.empty()) stops.push_back(stop.string());
  }
  return stops;
}

int read_token_limit(const Field& field, int most) {
  if (field.is_number() && field.json() > most) return most;
  const int limit = field.integer(-1);
  return limit < 0 ? most : limit;
}

}  // namespace

const Names& sampling_names() {
  static const Names names = [] {
    Names all{"do_sample",    "repeat_last_n",  "mirostat_tau",
              "mirostat_eta", "min_tokens",     "min_new_tokens",
              "ignore_eos",   "stop_token_ids", "include_stop_str_in_output"};
    const Sampling sampling;
    for_each_sampling_option(sampling, [&](const SamplingOption& option, const auto&) {
      all = std::move(all) + names_of(option.name);
    });
    for (const LackingSampler& sampler : kLackingSamplers) all.push_back(sampler.name);
    return all;
  }();
  return names;
}

void read_sampling(const Field& fields, const CallContext& context, Request& request) {
  refuse_lacking_samplers(fields);
  Sampling& sampling = request.sampling;
  bool any = read_options(fields, context.model().info().vocabulary, sampling);
  // To llama.cpp and Ollama, 0 is none of the tokens and -1 all.
  if (const Field last = fields["repeat_last_n"]) {
    sampling.penalties.repetition_window = std::max(last.integer(-1), 0);
    if (last.integer(-1) == 0) sampling.penalties.repetition = 1;
  }
  if (!fields["do_sample"].boolean_or(true)) {
    sampling.temperature = 0;
    any = true;
  }

  const auto* chat = std::get_if<Chat>(&request.prompt);
  if (any || chat == nullptr) return;
  const SamplingDefaults& defaults = context.served->settings().defaults;
  const Seed seed = sampling.seed ? sampling.seed : defaults.seed;
  sampling = default_sampling(
      defaults, context.model().info(), chat->format.value_or(context.model().chat_template()),
      {.reasons = chat->reasoning != Reasoning::Off,
       .may_call = chat->offers_tools(),
       .constrained = request.constraint && !request.constraint->allows_free_text()});
  sampling.seed = seed;
}

Sampling default_sampling(const SamplingDefaults& defaults, const ModelInfo& model,
                          const ChatTemplate& format, ReplyKind kind) {
  return defaults.sampling.value_or(advised_sampling(format, model.vocabulary, kind));
}

JsonText write_sampling(const Sampling& sampling) {
  Members members;
  for_each_sampling_option(sampling, [&]<class T>(const SamplingOption& option, const T& field) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::optional<float>>)
      members.emplace_back(option.name, field);
  });
  return members;
}

void read_ending(const Field& fields, const Field& stop, const std::vector<Field>& limits,
                 int otherwise, const CallContext& context, Request& request) {
  constexpr std::size_t kMostStopTokens = 1024;
  const int most = context.limits().max_tokens;
  std::optional<int> least;
  for (const Field& limit : limits) {
    if (limit) least = std::min(least.value_or(most), read_token_limit(limit, most));
  }
  request.min_tokens =
      fields.any_of({"min_tokens", "min_new_tokens"}).integer_or(0, 0, least.value_or(most));
  request.max_tokens = least.value_or(std::clamp(otherwise, request.min_tokens, most));
  request.stop = read_stops(stop);
  if (const Field ids = fields["stop_token_ids"]) {
    request.stop_tokens = ids.tokens(context.model().info().vocabulary);
    if (request.stop_tokens.size() > kMostStopTokens)
      ids.refuse(fmt::format("may have at most {} ids", kMostStopTokens), "invalid_value");
  }
  request.include_stop = fields["include_stop_str_in_output"].boolean_or(false);
  request.ignore_end_of_text = fields["ignore_eos"].boolean_or(false);
}

}  // namespace godwit::server
