// The scripts are made from the declared flags, so they cannot fall behind.

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace godwit::cli {
namespace {

using Outline = std::vector<CommandOutline>;

/// For use within single quotes, and in zsh within brackets too.
std::string plain_help(std::string help) {
  for (char& letter : help) {
    if (letter == '\'' || letter == '\\') letter = '"';
    if (letter == '[') letter = '(';
    if (letter == ']') letter = ')';
  }
  return help;
}

std::string bash_script(const Outline& commands) {
  std::string names, cases;
  for (const CommandOutline& command : commands) {
    names += command.name + ' ';
    std::string flags;
    for (const FlagOutline& flag : command.flags) {
      flags += fmt::format("{} ", fmt::join(flag.names, " "));
      if (!flag.takes_value) continue;
      for (const std::string& name : flag.names) {
        cases += fmt::format("    '{} {}') words='{}' ;;\n", command.name, name,
                             fmt::join(flag.choices, " "));
      }
    }
    cases += fmt::format("    '{} '*) words='{}' ;;\n", command.name, flags);
  }
  return fmt::format(R"(_godwit() {{
  local words=''
  case "${{COMP_WORDS[1]}} $3" in
{}  esac
  ((COMP_CWORD > 1)) || words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _godwit godwit
)",
                     cases, names);
}

std::string zsh_script(const Outline& commands) {
  std::string names, cases;
  for (const CommandOutline& command : commands) {
    names += fmt::format("    '{}:{}'\n", command.name, plain_help(command.help));
    cases += fmt::format("  {}) _arguments", command.name);
    for (const FlagOutline& flag : command.flags) {
      std::string value = flag.takes_value ? ":value:_files" : "";
      if (!flag.choices.empty()) value = fmt::format(":value:({})", fmt::join(flag.choices, " "));
      for (const std::string& name : flag.names)
        cases += fmt::format(" \\\n    '*{}[{}]{}'", name, plain_help(flag.help), value);
    }
    cases += " ;;\n";
  }
  return fmt::format(R"(#compdef godwit
if ((CURRENT == 2)); then
  local -a known=(
{}  )
  _describe command known
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     names, cases);
}

std::string fish_script(const Outline& commands) {
  std::string script = "complete -c godwit -f\n";
  for (const CommandOutline& command : commands) {
    script += fmt::format("complete -c godwit -n __fish_use_subcommand -a {} -d '{}'\n",
                          command.name, plain_help(command.help));
    for (const FlagOutline& flag : command.flags) {
      script += fmt::format("complete -c godwit -n '__fish_seen_subcommand_from {}'", command.name);
      for (const std::string& name : flag.names)
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      if (!flag.choices.empty()) {
        script += fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "));
      } else if (flag.takes_value) {
        script += " -r -F";
      }
      script += fmt::format(" -d '{}'\n", plain_help(flag.help));
    }
  }
  return script;
}

}  // namespace

void add_completions(Command program) {
  Command command =
      program.subcommand("completions", "Print a shell's script for completing flags");
  const auto shell = std::make_shared<std::string>();
  const auto choose = [shell](const std::string& name) { *shell = name; };
  command.choice("shell", {"bash", "zsh", "fish"}, choose, "The shell").required();
  command.runs([program, shell] {
    const auto script =
        *shell == "bash" ? bash_script : (*shell == "zsh" ? zsh_script : fish_script);
    print(script(program.outline()));
  });
}

}  // namespace godwit::cli
