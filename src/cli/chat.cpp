#include "base/quote.hpp"
#include "cli/chat_session.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/grammar_flags.hpp"
#include "cli/model_flags.hpp"
#include "cli/prompt_file.hpp"

namespace godwit::cli {
namespace {

struct ChatFlags {
  ModelFlags model;
  /// The conversation keeps its own state, so the prefix cache only saves the prefill of the last
  /// turn.
  EngineOptions engine{.max_batch = 1, .device_cache_bytes = 0, .host_cache_bytes = 256 << 20};
  /// What the flags that are not given stand for, once one is.
  SamplingFlags sampling{.max_tokens = 4096,
                         .sampling = {.penalties = {.decay = 0.996F}, .top_p = 0.5F}};
  GrammarFlags grammar;
  std::string system;
  std::string prompt_file;
  Reasoning reasoning = Reasoning::Off;
};

void chat(const ChatFlags& flags) {
  const auto prompt_file = flags.prompt_file.empty() ? nullptr : open_input(flags.prompt_file);
  if (prompt_file) read_prompt_file(*prompt_file, {});  // Validate the file before the slow load.
  const std::optional<Grammar> grammar = flags.grammar.chosen();
  const std::shared_ptr<Device> device = choose_device(flags.model);
  const Model model =
      load_for_text(open_source(with_demo_fallback(flags.model)), device, flags.model);

  // Validate the grammar before the user types anything.
  if (grammar) make_constraint(model, *grammar);

  ChatTemplate format = model.chat_template();
  if (flags.reasoning != Reasoning::Off && !format.reasons) {
    throw UsageError("--reasoning needs a G1 model. If this is one, add --template g1.");
  }
  std::vector<Message> opening;
  if (!flags.system.empty()) opening.push_back({Role::System, flags.system});
  if (prompt_file) {
    const PromptFile file = read_prompt_file(*prompt_file, format);
    for (const std::string& field : file.ignored)
      note(fmt::format("Ignoring the field {} of {}.", quote(field), prompt_file->name()));
    format.user = file.user;
    format.assistant = file.bot;
    opening.insert(opening.end(), file.messages.begin(), file.messages.end());
  }
  const ChatSettings settings({.grammar = grammar, .format = format, .reasoning = flags.reasoning},
                              flags.sampling, model.info().vocabulary);
  ChatSession(model, flags.engine, settings, std::move(opening)).run();
}

}  // namespace

void add_chat(Command program) {
  Command command = program.subcommand("chat", "Talk with a model");
  ChatFlags& flags = command.runs(chat);
  command.text("-s,--system", flags.system, "A system prompt");
  command.name("-p,--prompt", flags.prompt_file,
               "A JSON file with names, an introduction and examples, as for web-rwkv");
  const auto set_reasoning = [&](const std::string& text) {
    flags.reasoning = reasoning_levels().at(text);
  };
  command
      .choice("--reasoning", {"off", "on", "low", "high"}, set_reasoning,
              "Whether a G1 model thinks before it answers, and how much")
      .shows_default("off");
  add_template_flag(command, flags.model);
  add_sampling_flags(command, flags.sampling);
  add_grammar_flags(command, flags.grammar);
  add_model_flags(command, flags.model);
  add_speculation_flags(command, flags.model, flags.engine.speculate);
}

}  // namespace godwit::cli
