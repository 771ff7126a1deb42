// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.hpp"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/ascii.hpp"

namespace godwit::cli {
namespace {

constexpr int kWrongCall = 2;

CLI::Option* add_values(CLI::App& app, const char* names,
                        std::function<void(const CLI::results_t&)> read, const char* help) {
  const CLI::callback_t callback = [read = std::move(read),
                                    all = std::string(names)](const CLI::results_t& texts) {
    try {
      read(texts);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(all.substr(all.rfind(',') + 1), error.what());
    }
    return true;
  };
  return app.add_option(names, callback, help);
}

Command::Reader name_reader(auto& target) {
  return [&target](const std::string& text) {
    if (text.empty()) refuse("a name", text);
    target = text;
  };
}

void outline_flags(const CLI::App& app, std::vector<FlagOutline>& flags) {
  for (const CLI::Option* option : app.get_options()) {
    FlagOutline flag{.help = option->get_description(),
                     .takes_value = option->get_items_expected_max() > 0};
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    // In "N|all" or "fp16|fp32", the words that are not in capitals are literal choices.
    for (const std::string& word : CLI::detail::split(option->get_type_name(), '|')) {
      if (!word.empty() && word == lower_case(word)) flag.choices.push_back(word);
    }
    const auto same = [&](const FlagOutline& other) { return other.names == flag.names; };
    if (!flag.names.empty() && std::ranges::none_of(flags, same)) flags.push_back(std::move(flag));
  }
  for (const CLI::App* group : app.get_subcommands({})) outline_flags(*group, flags);
}

}  // namespace

void refuse(const std::string& expected, const std::string& text) {
  throw UsageError(fmt::format("expected {}, but got \"{}\"", expected, text));
}

Flag Flag::required() { return Flag(option_->required()); }

Flag Flag::needs(Flag other) { return Flag(option_->needs(other.option_)); }

Flag Flag::excludes(Flag other) { return Flag(option_->excludes(other.option_)); }

Flag Flag::repeatable() { return Flag(option_->take_all()); }

Flag Flag::environment(const char* variable) { return Flag(option_->envname(variable)); }

Flag Flag::shows_default(const std::string& text) { return Flag(option_->default_str(text)); }

Command Command::subcommand(const char* name, const char* help) {
  return Command(app_->add_subcommand(name, help));
}

Command Command::one_of(const char* title) {
  return Command(app_->add_option_group(title)->require_option(1));
}

void Command::runs(std::function<void()> action) {
  app_->callback([action = std::move(action)] {
    try {
      action();
    } catch (const UsageError& error) {
      throw CLI::ValidationError(error.what());
    }
  });
}

std::vector<CommandOutline> Command::outline() const {
  std::vector<CommandOutline> commands;
  for (const CLI::App* command : app_->get_subcommands({})) {
    commands.push_back({command->get_name(), command->get_description()});
    outline_flags(*command, commands.back().flags);
  }
  return commands;
}

bool Command::given(const char* name) const { return app_->count(name) > 0; }

void Command::read_again() {
  for (CLI::Option* option : app_->get_options()) {
    if (option->count() > 0) option->run_callback();
  }
}

Flag Command::option(const char* names, const std::string& value, Reader read, const char* help) {
  const auto read_each = [read = std::move(read)](const CLI::results_t& texts) {
    for (const std::string& text : texts) read(text);
  };
  return Flag(add_values(*app_, names, read_each, help)->type_name(value));
}

Flag Command::toggle(const char* names, bool& target, const char* help) {
  return Flag(app_->add_flag(names, target, std::string(help)));
}

Flag Command::text(const char* names, std::string& target, const char* help) {
  const auto read = [&target](const std::string& text) { target = text; };
  return option(names, "TEXT", read, help).shows_default(target);
}

Flag Command::name(const char* names, std::string& target, const char* help) {
  return option(names, "NAME", name_reader(target), help).shows_default(target);
}

Flag Command::name(const char* names, std::filesystem::path& target, const char* help) {
  return option(names, "FILE", name_reader(target), help).shows_default(target.string());
}

Flag Command::choice(const char* names, std::vector<std::string> choices, Reader read,
                     const char* help) {
  const std::string all = fmt::to_string(fmt::join(choices, "|"));
  const auto choose = [all, choices = std::move(choices),
                       read = std::move(read)](const std::string& text) {
    const auto found = std::ranges::find(choices, lower_case(text));
    if (found == choices.end()) refuse("one of " + all, text);
    read(*found);
  };
  return option(names, all, choose, help);
}

Flag Command::list(const char* names, const std::string& value, std::vector<std::string>& target,
                   Reader check, const char* help) {
  const auto read = [&target, check = std::move(check)](const CLI::results_t& texts) {
    for (const std::string& text : texts) check(text);
    target = texts;
  };
  return Flag(add_values(*app_, names, read, help)
                  ->type_name(value)
                  ->expected(1, -1)
                  ->allow_extra_args()
                  ->delimiter(',')
                  ->default_str(fmt::to_string(fmt::join(target, ","))));
}

int run(int argc, const char* const* argv, void (*declare)(Command program)) {
  CLI::App app("Godwit runs RWKV language models.", "godwit");
  app.set_version_flag("--version", "godwit " GODWIT_VERSION);
  app.require_subcommand(0, 1);
  declare(Command(&app));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongCall;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::cerr << app.help();
  return kWrongCall;
}

}  // namespace godwit::cli
