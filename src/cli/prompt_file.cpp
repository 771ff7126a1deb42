#include "cli/prompt_file.hpp"

#include "base/error.hpp"
#include "base/quote.hpp"
#include "cli/json_file.hpp"
#include "text/unicode.hpp"

namespace godwit::cli {

PromptFile read_prompt_file(const ByteSource& source, const ChatTemplate& format) {
  constexpr const char* kRemedy =
      R"(Give {"user": NAME, "bot": NAME, "intro": TEXT, "text": [[QUESTION, ANSWER], ...]}.)";
  const auto expect = [&](bool holds, const std::string& problem) {
    if (!holds) fail(ErrorCode::BadFormat, "{}: {}. {}", source.name(), problem, kRemedy);
  };
  const nlohmann::json json = read_json(source, kRemedy);
  expect(json.is_object(), fmt::format("it holds a JSON {}", json.type_name()));

  PromptFile file{format.user, format.assistant};
  std::string intro;
  for (const auto& [key, value] : json.items()) {
    if (key == "text") continue;
    if (key != "user" && key != "bot" && key != "intro") {
      file.ignored.push_back(key);
      continue;
    }
    if (value.is_null()) continue;
    expect(value.is_string(), quote(key) + " is not a string");
    const std::string text(trim_end(trim_start(value.get_ref<const std::string&>())));
    expect(key == "intro" || (!text.empty() && text.find('\n') == std::string::npos),
           quote(key) + " is not a name on one line");
    (key == "user" ? file.user : key == "bot" ? file.bot : intro) = text;
  }

  const auto add = [&](Role role, std::string text) {
    for (const auto& [mark, name] : {std::pair("{user}", file.user), {"{bot}", file.bot}}) {
      for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += name.size())
        text.replace(at, std::string_view(mark).size(), name);
    }
    file.messages.push_back({role, std::move(text)});
  };
  if (!intro.empty()) add(Role::System, intro);
  const nlohmann::json examples = json.value("text", nlohmann::json());
  expect(examples.is_null() || examples.is_array(), R"("text" is not an array)");
  expect(file.ignored.size() < json.size(), "it has none of the fields");
  int number = 0;
  for (const nlohmann::json& pair : examples) {
    expect(pair.is_array() && pair.size() == 2 && pair[0].is_string() && pair[1].is_string(),
           fmt::format(R"(item {} of "text" is not two strings)", ++number));
    add(Role::User, pair[0]);
    add(Role::Assistant, pair[1]);
  }
  return file;
}

}  // namespace godwit::cli
