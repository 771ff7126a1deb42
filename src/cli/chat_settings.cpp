#include "cli/chat_settings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "engine/advised_sampling.hpp"
#include "engine/sampling_options.hpp"

namespace godwit::cli {
namespace {

// Each type of field in the table of sampling options is parsed, shown and turned off here.

template <class T>
  requires std::is_arithmetic_v<T>
void parse_setting(const std::string& text, const SamplingOption& option, T& field) {
  field = parse_number(text, static_cast<T>(option.range.least), static_cast<T>(option.range.most));
}

void parse_setting(const std::string& text, const SamplingOption& /*option*/, bool& field) {
  if (text != "on" && text != "off") refuse("on or off", text);
  field = text == "on";
}

void parse_setting(const std::string& text, const SamplingOption& option,
                   std::optional<float>& field) {
  field.reset();
  if (text != "off") parse_setting(text, option, field.emplace());
}

void parse_setting(const std::string& text, const SamplingOption& /*option*/,
                   std::optional<Mirostat>& field) {
  if (text == "off") return field.reset();
  field = Mirostat{parse_number(text, 0.01F, 100.0F), field.value_or(Mirostat()).rate};
}

void parse_setting(const std::string& text, const SamplingOption& /*option*/, Seed& field) {
  field = text == "-1" || text == "off" ? Seed() : parse_number<std::uint64_t>(text, 0);
}

std::string show_setting(const auto& field) { return fmt::to_string(field); }
std::string show_setting(bool field) { return field ? "on" : "off"; }
std::string show_setting(const Mirostat& field) { return fmt::to_string(field.tau); }

template <class T>
std::string show_setting(const std::optional<T>& field) {
  return field ? show_setting(*field) : "off";
}

/// Visits the options that have one value, which leaves out the logit bias.
void for_each_setting(auto& sampling, const auto& visit) {
  for_each_sampling_option(sampling, [&](const SamplingOption& option, auto& field) {
    if constexpr (!std::is_same_v<std::decay_t<decltype(field)>, LogitBias>) visit(option, field);
  });
}

/// The options that cannot be used together with this one.
std::set<std::string_view> rivals_of(std::string_view name) {
  std::set<std::string_view> rivals;
  const Sampling any;
  for_each_setting(any, [&](const SamplingOption& option, const auto& /*field*/) {
    if (option.name == name) rivals.insert(option.excludes.begin(), option.excludes.end());
    if (std::ranges::count(option.excludes, name) > 0) rivals.insert(option.name);
  });
  return rivals;
}

/// An option that is turned on turns its rivals off.
void change_sampling(Sampling& sampling, std::string_view name, const std::string& value) {
  std::map<std::string_view, std::string> off;
  const Sampling neutral;
  for_each_setting(neutral, [&](const SamplingOption& option, const auto& field) {
    off[option.name] = show_setting(field);
  });
  std::set<std::string_view> rivals;
  for_each_setting(sampling, [&](const SamplingOption& option, auto& field) {
    if (option.name != name) return;
    parse_setting(value, option, field);
    if (show_setting(field) != off[name]) rivals = rivals_of(name);
  });
  for_each_setting(sampling, [&](const SamplingOption& option, auto& field) {
    if (rivals.contains(option.name)) parse_setting(off[option.name], option, field);
  });
}

}  // namespace

const std::map<std::string, Reasoning>& reasoning_levels() {
  static const std::map<std::string, Reasoning> levels{{"off", Reasoning::Off},
                                                       {"on", Reasoning::On},
                                                       {"low", Reasoning::Low},
                                                       {"high", Reasoning::High}};
  return levels;
}

ChatSettings::ChatSettings(jobs::TextSettings start, SamplingFlags flags, int vocabulary)
    : start_(std::move(start)), flags_(std::move(flags)), vocabulary_(vocabulary) {
  start_.max_tokens = flags_.max_tokens;
  start_.stop = flags_.stop;
}

Sampling ChatSettings::unchanged_sampling(Reasoning reasoning) const {
  if (flags_.sets_sampler())
    return flags_.chosen(advised_sampling(ChatTemplate::world(), vocabulary_).penalties.presence);
  Sampling sampling = advised_sampling(
      *start_.format, vocabulary_,
      {.reasons = reasoning != Reasoning::Off, .constrained = start_.grammar.has_value()});
  sampling.seed = flags_.sampling.seed;
  return sampling;
}

jobs::TextSettings ChatSettings::current() const {
  jobs::TextSettings settings = start_;
  for (const auto& [name, value] : changes_) {
    if (name == "max_tokens") settings.max_tokens = parse_number(value, 0);
    if (name != "reasoning") continue;
    if (!reasoning_levels().contains(value)) refuse("off, on, low or high", value);
    settings.reasoning = reasoning_levels().at(value);
    if (settings.reasoning != Reasoning::Off && !start_.format->reasons)
      throw UsageError("it needs a G1 model. If this is one, start with --template g1");
  }
  settings.sampling = unchanged_sampling(settings.reasoning);
  for (const auto& [name, value] : changes_) change_sampling(settings.sampling, name, value);
  if (settings.sampling.seed) *settings.sampling.seed += answers_;
  return settings;
}

bool ChatSettings::penalises_history() const {
  return flags_.sets_sampler() || !start_.format->reasons;
}

std::vector<ChatSettings::Change> ChatSettings::values() const {
  const jobs::TextSettings settings = current();
  std::vector<Change> all{{"max_tokens", fmt::to_string(settings.max_tokens)}};
  for (const auto& [name, level] : reasoning_levels()) {
    if (level == settings.reasoning) all.push_back({"reasoning", name});
  }
  for_each_setting(settings.sampling, [&](const SamplingOption& option, const auto& field) {
    all.push_back({option.name, show_setting(field)});
  });
  return all;
}

std::string ChatSettings::describe() const {
  std::string text;
  for (const auto& [name, value] : values())
    text += fmt::format("{}{:20}{}", text.empty() ? "" : "\n", name, value);
  return text;
}

std::string ChatSettings::set(std::string_view line) {
  constexpr std::string_view kBetween = " \t=";
  // A name may be written as its flag is.
  line.remove_prefix(std::min(line.find_first_not_of('-'), line.size()));
  std::string name = lower_case(line.substr(0, line.find_first_of(kBetween)));
  const std::string value =
      lower_case(line.substr(std::min(line.find_first_not_of(kBetween, name.size()), line.size())));
  std::ranges::replace(name, '-', '_');
  if (name == "temp") name = "temperature";
  if (std::ranges::count(values(), name, &Change::name) == 0)
    fail(ErrorCode::InvalidArgument, "{} is no setting; /set lists them.", quote(name));

  ChatSettings changed = *this;
  if (!value.empty()) {
    std::erase_if(changed.changes_, [&](const Change& change) { return change.name == name; });
    if (value != "default") changed.changes_.push_back({name, value});
    if (name == "seed") changed.answers_ = 0;
  }
  try {
    check_sampling(changed.current().sampling, vocabulary_);
  } catch (const UsageError& error) {
    fail(ErrorCode::InvalidArgument, "{}: {}.", name, error.what());
  }
  *this = std::move(changed);
  const std::vector<Change> all = values();
  return fmt::format("{} is {}.", name, std::ranges::find(all, name, &Change::name)->value);
}

}  // namespace godwit::cli
