#include <chrono>
#include <random>

#include "base/error.hpp"
#include "base/system.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "engine/generator.hpp"
#include "model/fingerprint.hpp"
#include "runtime/pipelined_runtime.hpp"
#include "text/unicode.hpp"
#include "text/utf8_stream.hpp"

namespace godwit::cli {
namespace {

struct GenerateFlags {
  ModelFlags model;
  std::string prompt;
  std::string prompt_file;
  GenerationSettings settings;
  std::optional<std::uint64_t> seed;
  std::string save_state;
};

using Clock = std::chrono::steady_clock;

std::string speed(const char* phase, std::size_t tokens, Clock::duration time) {
  const double seconds = std::chrono::duration<double>(time).count();
  return fmt::format("{}: {} token{} at {:.1f} tokens/s. ", phase, tokens, tokens == 1 ? "" : "s",
                     static_cast<double>(tokens) / seconds);
}

/// Shows a short prompt ahead of its continuation, but not among the results.
void echo(const std::string& prompt) {
  constexpr std::size_t kLongest = 2000;
  if (!is_terminal(StandardStream::Output) || !is_terminal(StandardStream::Error)) return;
  Utf8Stream text;
  remark("\n" + (prompt.size() <= kLongest ? text.push(prompt) : ""));
}

void generate(const GenerateFlags& flags) {
  std::shared_ptr<Device> device = choose_device(flags.model);
  const std::string text = flags.prompt_file.empty()
                               ? flags.prompt
                               : decode_text_file(open_input(flags.prompt_file)->read_all().text());
  const ModelSource source = open_source(flags.model);
  if (!flags.save_state.empty()) {
    std::vector<std::filesystem::path> inputs = source.files;
    inputs.emplace_back(flags.prompt_file);
    check_output(flags.save_state, inputs);
  }
  const auto tokenizer =
      choose_tokenizer(source, define_model(source.checkpoint).info, flags.model.tokenizer);
  std::vector<TokenId> prompt = tokenizer->encode(text);
  if (prompt.empty() && tokenizer->end_of_text()) prompt = {*tokenizer->end_of_text()};

  const LoadedModel model = load(source.checkpoint, std::move(device), flags.model);
  PipelinedRuntime runtime(model, capacity_for(flags.model, model.device->info()));
  GenerationSettings settings = flags.settings;
  settings.seed = flags.seed ? *flags.seed : std::random_device{}();
  settings.stop_token = tokenizer->end_of_text();
  settings.keep_state = !flags.save_state.empty();
  Generator generator(runtime, 0, prompt, settings);

  echo(text);
  const Clock::time_point start = Clock::now();
  std::optional<TokenId> token = generator.next();
  const Clock::time_point first = Clock::now();
  Clock::time_point last = first;
  Utf8Stream stream;
  std::size_t count = 0;
  for (; token; token = generator.next(), ++count) {
    last = Clock::now();
    print(stream.push(tokenizer->piece(*token)));
  }
  print(stream.finish());
  if (settings.keep_state) {
    save_state(flags.save_state, runtime.program(), fingerprint_of(source.checkpoint),
               runtime.read(0));
  }

  // The first token comes out of the prompt's last step.
  std::string summary = "\n\n";
  if (settings.max_tokens > 0) summary += speed("Prefill", prompt.size(), first - start);
  if (count > 1) summary += speed("Decode", count - 1, last - first);
  note(summary + fmt::format("Seed: {}.", settings.seed));
}

}  // namespace

void add_generate(Command program) {
  Command command = program.subcommand("generate", "Continue a text");
  GenerateFlags& flags = command.runs(generate);
  Command prompt = command.one_of("Prompt");
  prompt.text("-p,--prompt", flags.prompt, "The text to continue");
  prompt.name("-f,--file", flags.prompt_file, "A file that holds it; - is standard input");
  GenerationSettings& settings = flags.settings;
  command.number("-n,--max-tokens", settings.max_tokens, "The most tokens to generate", 0);
  command.number("--temperature", settings.temperature, "0 always takes the likeliest token", 0);
  command.number("--top-p", settings.top_p,
                 "Draw from the fewest tokens that hold this much probability", 0, 1);
  command.number("--top-k", settings.top_k, "Draw from this many tokens at most; 0 is no limit", 0);
  command.number("--seed", flags.seed, "By default, a random one", 0);
  add_save_state(command, flags.save_state);
  add_model_flags(command, flags.model);
}

}  // namespace godwit::cli
