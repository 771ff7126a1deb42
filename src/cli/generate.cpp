#include <random>

#include "base/system.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/grammar_flags.hpp"
#include "cli/model_flags.hpp"
#include "cli/outputs.hpp"
#include "cli/sampling_flags.hpp"
#include "godwit/engine.hpp"
#include "text/text_file.hpp"
#include "text/utf8_stream.hpp"

namespace godwit::cli {
namespace {

struct GenerateFlags {
  ModelFlags model;
  Speculation speculate = Speculation::Auto;
  std::string prompt;
  std::string prompt_file;
  SamplingFlags sampling;
  GrammarFlags grammar;
  std::string save_state;
  bool force = false;
};

/// Shows a short prompt before its continuation, on standard error.
void echo(const std::string& prompt) {
  constexpr std::size_t kLongest = 2000;
  if (!is_terminal(StandardStream::Output) || !is_terminal(StandardStream::Error)) return;
  Utf8Stream text;
  remark("\n" + (prompt.size() <= kLongest ? text.push(prompt) : ""));
}

std::string read_prompt(const std::string& file) {
  std::string text = read_text(*open_input(file));
  if (text.find('\r') != std::string::npos) {
    note(
        "The prompt has carriage returns, which the model reads too. Save it with Unix line ends, "
        "unless you mean them.");
  }
  return text;
}

/// Loads without --state. That goes with the request, because only then can an empty prompt resume
/// it.
Model load_stateless(const GenerateFlags& flags, std::shared_ptr<Device> device) {
  ModelFlags stateless = with_demo_fallback(flags.model);
  stateless.state.clear();
  const ModelSource source = open_source(stateless);
  if (!flags.save_state.empty()) {
    std::vector<std::filesystem::path> inputs = source.files;
    inputs.insert(inputs.end(), {flags.prompt_file, flags.model.state});
    check_output(flags.save_state, inputs);
    if (!flags.force) check_replaceable(flags.save_state, Output::State);
  }
  return load_for_text(source, std::move(device), stateless);
}

void generate(const GenerateFlags& flags) {
  std::shared_ptr<Device> device = choose_device(flags.model);
  const std::string text =
      flags.prompt_file.empty() ? flags.prompt : read_prompt(flags.prompt_file);
  const std::optional<Grammar> grammar = flags.grammar.chosen();
  const Model model = load_stateless(flags, std::move(device));
  Request request{.prompt = text,
                  .sampling = flags.sampling.chosen(),
                  .max_tokens = flags.sampling.max_tokens,
                  .stop = flags.sampling.stop,
                  .keep_state = !flags.save_state.empty(),
                  .use_cache = false};
  // The engine makes only a seeded request repeatable on a GPU, and the printed seed must repeat
  // it.
  if (auto& seed = request.sampling.seed; !seed || *seed == static_cast<std::uint64_t>(-1))
    seed = std::random_device()();
  if (grammar) constrain(request, model, *grammar);
  if (!flags.model.state.empty()) {
    request.state = model.load_state(flags.model.state);
    note("State:  " + flags.model.state.string());
  }

  Engine engine(model, {.max_batch = 1,
                        .device_cache_bytes = 0,
                        .host_cache_bytes = 0,
                        .speculate = flags.speculate});
  Generation generation = engine.submit(request);
  echo(text);
  Result result;
  while (std::optional<Event> event = generation.next()) {
    const auto* piece = std::get_if<Piece>(&*event);
    piece ? print(piece->text) : result.add(std::move(*event));
  }
  result.check();
  if (request.keep_state) model.save_state(*result.answers.front().end->state, flags.save_state);
  note("\n\n" + describe(result.outcome));
  if (grammar && result.outcome.reason == FinishReason::Length)
    note("The answer was cut off before its grammar ended. -n allows more tokens.");
}

}  // namespace

void add_generate(Command program) {
  Command command = program.subcommand("generate", "Continue a text");
  GenerateFlags& flags = command.runs(generate);
  Command prompt = command.one_of("Prompt");
  prompt.text("-p,--prompt", flags.prompt, "The text to continue");
  prompt.name("-f,--file", flags.prompt_file, "A file that holds it; - is standard input");
  add_sampling_flags(command, flags.sampling);
  add_grammar_flags(command, flags.grammar);
  add_save_state(command, flags.save_state);
  add_force_flag(command, flags.force);
  add_model_flags(command, flags.model);
  add_speculation_flags(command, flags.model, flags.speculate);
}

}  // namespace godwit::cli
