#include "text/template_choice.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include <nlohmann/json.hpp>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "text/compact_json.hpp"
#include "text/unicode.hpp"

namespace godwit {
namespace {

constexpr std::array<std::string_view, 4> kTemplateNames{"world", "g1", "rwkv7", "raven"};

ChatTemplate parse_stored_template(const std::string& text) try {
  if (std::ranges::find(kTemplateNames, text) != kTemplateNames.end())
    return ChatTemplate::named(text);
  const auto json = nlohmann::json::parse(text);
  return {json.at("system"),     json.at("user"),    json.at("assistant"),
          json.at("paragraphs"), json.at("reasons"), json.at("empty_think_block")};
} catch (const nlohmann::json::exception&) {
  fail(ErrorCode::BadFormat,
       "the chat template stored in the model, {}, is damaged or comes from a newer Godwit. Name "
       "one with --template.",
       quote(text));
}

/// In lower case. A dot stays in its word only as a decimal point, as in "1.5b".
std::vector<std::string> words_of_name(std::string_view name) {
  const auto digit_at = [&](std::size_t at) {
    return at < name.size() && name[at] >= '0' && name[at] <= '9';
  };
  std::vector<std::string> words(1);
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (is_alphanumeric(name[at]) || (name[at] == '.' && digit_at(at - 1) && digit_at(at + 1))) {
      words.back() += lower_case(name.substr(at, 1));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

/// As g1, g0a2 and rwkv7g1d are, but not a quantiser's group size, such as g128.
bool is_g1_series(std::string_view word) {
  if (word.starts_with("rwkv7")) word.remove_prefix(5);
  if (!word.starts_with("g0") && !word.starts_with("g1")) return false;
  return word.size() == 2 || (word[2] >= 'a' && word[2] <= 'z');
}

/// As world and world3 are.
bool is_world_series(std::string_view word) {
  return word.substr(0, word.find_first_of("0123456789")) == "world";
}

std::optional<ChatTemplate> template_in_name(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  if (std::ranges::any_of(words, is_g1_series)) return ChatTemplate::g1();
  // "World" is an ordinary word too, so it counts only in a name that also says RWKV.
  const auto is_rwkv = [](const std::string& word) { return word.starts_with("rwkv"); };
  if (std::ranges::any_of(words, is_world_series) && std::ranges::any_of(words, is_rwkv))
    return ChatTemplate::world();
  // The RWKV organisation's RWKV7-SIZE-DATE names no series. G1 followed World in March 2025.
  constexpr int kFirstG1Date = 2025'03'01;
  for (std::size_t at = 0; at + 2 < words.size(); ++at) {
    const std::optional<int> date = parse_within(words[at + 2], 2024'01'01, 2099'12'31);
    if (words[at] == "rwkv7" && words[at + 1].ends_with('b') && date)
      return *date < kFirstG1Date ? ChatTemplate::world() : ChatTemplate::g1();
  }
  return std::nullopt;
}

/// The Jinja template is not run, but searched for the words that it writes. The name "rwkv-world"
/// has none of them and gives no evidence, since llama.cpp's converter gives it to G1 too.
std::optional<ChatTemplate> template_in_jinja(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  // This one has <think> without being G1's.
  if (text == jinja_template(ChatTemplate::rwkv7())) return std::nullopt;
  if (has("<think") && (has("User") || has("Assistant"))) return ChatTemplate::g1();
  if (has("User:") && has("Assistant:")) return ChatTemplate::world();
  if (has("Bob:") && has("Alice:")) return ChatTemplate::raven();
  return std::nullopt;
}

}  // namespace

ChatTemplate ChatTemplate::named(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower == "world") return world();
  if (lower == "g1") return g1();
  if (lower == "rwkv7") return rwkv7();
  if (lower == "raven") return raven();
  fail(ErrorCode::InvalidArgument, "there is no chat template {}. Use world, g1, rwkv7 or raven.",
       quote(name));
}

ChatTemplate ChatTemplate::with(const Speakers& speakers) const {
  static constexpr std::size_t kLongestName = 64;
  const auto rename = [](std::string& speaker, std::string_view given) {
    const std::string_view name = trim_end(trim_start(given));
    const auto breaks_turn = [](char c) { return c == ':' || is_control(c); };
    if (name.size() > kLongestName || std::ranges::any_of(name, breaks_turn)) {
      fail(ErrorCode::InvalidArgument,
           "a speaker is named {}. Use one line of at most {} bytes, without a colon.", quote(name),
           kLongestName);
    }
    if (!name.empty()) speaker = name;
  };
  ChatTemplate renamed = *this;
  rename(renamed.system, speakers.system);
  rename(renamed.user, speakers.user);
  rename(renamed.assistant, speakers.assistant);
  return renamed;
}

std::string_view template_name(const ChatTemplate& format) {
  const auto name = std::ranges::find(kTemplateNames, format, ChatTemplate::named);
  return name == kTemplateNames.end() ? "custom" : *name;
}

TemplateChoice choose_chat_template(const TemplateEvidence& evidence) {
  const auto choice = [](const ChatTemplate& format, std::string_view why, bool known = true) {
    return TemplateChoice{format, fmt::format("{}, {}", template_name(format), why), known};
  };
  if (!evidence.stored.empty())
    return choice(parse_stored_template(evidence.stored), "stored in the file");
  // Names come before published templates, since one template is shipped with World and G1 alike.
  for (const std::string& name : evidence.names) {
    if (const auto format = template_in_name(name); format && !evidence.pile_vocabulary)
      return choice(*format, "from the name " + quote(name));
  }
  if (const auto format = template_in_jinja(evidence.published))
    return choice(*format, "from the template published with the model");
  if (evidence.pile_vocabulary) return choice(ChatTemplate::raven(), "from the vocabulary");
  if (evidence.version < 7) return choice(ChatTemplate::world(), "the default", false);
  return choice(ChatTemplate::rwkv7(), "since nothing tells whether the model is G1 or World",
                false);
}

std::string serialise_template(const ChatTemplate& format) {
  if (const std::string_view name = template_name(format); name != "custom")
    return std::string(name);
  const nlohmann::json json{
      {"system", format.system},       {"user", format.user},
      {"assistant", format.assistant}, {"paragraphs", format.paragraphs},
      {"reasons", format.reasons},     {"empty_think_block", format.empty_think_block}};
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string jinja_template(const ChatTemplate& format) {
  // The tags are closed here, since these programs would show a ">" that was left to the model.
  const bool skips = format.reasons && format.empty_think_block;
  return fmt::format(
      R"({legacy}{{%- for message in messages -%}}
{{%- set text = (message.content or "") | replace("\r\n", "\n") | trim -%}}
{{%- if message.role == "assistant" -%}}
{{{{- {assistant} + (" " + text if text else "") -}}}}
{{%- else -%}}
{{{{- {system} if message.role in ["system", "developer"] else {user} -}}}}
{{{{- " Function output:\n" if message.role == "tool" else (" " if text else "") -}}}}
{{%- for line in text.split("\n") if line | trim -%}}
{{{{- line if loop.first else "\n" + line -}}}}
{{%- endfor -%}}
{{%- endif -%}}
{{{{- "\n\n" -}}}}
{{%- endfor -%}}
{{%- if add_generation_prompt -%}}
{{{{- {assistant} + {tag} -}}}}
{{%- endif -%}})",
      // Without Jinja, llama.cpp looks for this name.
      fmt::arg("legacy", format.user == "User" && format.assistant == "Assistant"
                             ? "{#- rwkv-world -#}\n"
                             : ""),
      // JSON's strings are Jinja's too.
      fmt::arg("system", json_string(format.system + ":")),
      fmt::arg("user", json_string(format.user + ":")),
      fmt::arg("assistant", json_string(format.assistant + ":")),
      fmt::arg("tag", !format.reasons ? R"("")"
                      : skips ? R"((" <think>" if enable_thinking else " <think>\n</think>"))"
                              : R"((" <think>" if enable_thinking else ""))"));
}

}  // namespace godwit
