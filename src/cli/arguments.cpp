// The only file that includes CLI11, which is slow to compile.

#include <charconv>
#include <cmath>
#include <limits>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/dump.hpp"
#include "model/random_checkpoint.hpp"

namespace godwit::cli {
namespace {

constexpr int kWrongCall = 2;

CLI::Validator expecting(const std::string& expected,
                         std::function<bool(const std::string&)> valid) {
  return {[expected, valid = std::move(valid)](const std::string& text) {
            return valid(text) ? std::string()
                               : fmt::format("expected {}, but got \"{}\"", expected, text);
          },
          ""};
}

/// Unlike CLI::Range, this refuses NaN, and a negative number for an unsigned type.
template <class T>
CLI::Validator between(T low, T high = std::numeric_limits<T>::max()) {
  const char* kind = std::is_integral_v<T> ? "a whole number" : "a number";
  return expecting(
      high == std::numeric_limits<T>::max() ? fmt::format("{} of {} or more", kind, low)
                                            : fmt::format("{} from {} to {}", kind, low, high),
      [=](const std::string& text) {
        T value{};
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
        return error == std::errc{} && end == text.data() + text.size() && value >= low &&
               value <= high;
      });
}

CLI::Validator not_empty() {
  return expecting("a name", [](const std::string& text) { return !text.empty(); });
}

/// A number of layers, or "all".
void add_layer_count(CLI::App& command, const char* name, int& count, const char* help) {
  command.add_option(name, count, help)
      ->type_name("N|all")
      ->transform([](const std::string& text) {
        return CLI::detail::to_lower(text) == "all" ? std::to_string(kAllLayers) : text;
      })
      ->check(between(0));
}

void add_quantisation_flags(CLI::App& command, Quantisation& quantisation) {
  add_layer_count(command, "-q,--quant", quantisation.int8, "Keep the first N layers as Int8");
  add_layer_count(command, "--quant-nf4", quantisation.nf4, "The same as NF4; overrides --quant");
  add_layer_count(command, "--quant-sf4", quantisation.sf4, "The same as SF4; overrides both");
}

CLI::Option* add_precision(CLI::App& command, const char* name, auto& target, const char* help) {
  const auto set = [&target](const std::string& text) {
    target = text == "fp32" ? Precision::Fp32 : Precision::Fp16;
  };
  return command.add_option_function<std::string>(name, set, help)
      ->transform(CLI::IsMember({"fp16", "fp32"}, CLI::ignore_case));
}

CLI::Option* add_file_flags(CLI::App& command, ModelFlags& flags) {
  CLI::Option* model =
      command
          .add_option(
              "-m,--model", flags.name,
              "A file or folder, a name from `godwit models`, hf:OWNER/REPO[/FILE], or demo")
          ->check(not_empty());
  command
      .add_option("--tokenizer", flags.tokenizer,
                  "A World vocabulary or a tokenizer.json; by default, chosen from the model")
      ->check(not_empty());
  return model;
}

/// A colon may also be part of the file's name.
Lora parse_lora(const std::string& text) {
  std::error_code ignored;
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || std::filesystem::exists(text, ignored)) return {text};
  const std::string file = text.substr(0, colon);
  float alpha = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, alpha);
  if (parsed.ec == std::errc{} && parsed.ptr == end && std::isfinite(alpha) && !file.empty())
    return {file, LoraBlend::preset(alpha)};
  throw CLI::ValidationError("--lora",
                             fmt::format("expected a file or FILE:NUMBER, but got \"{}\"", text));
}

void add_adapter_flags(CLI::App& command, ModelOptions& adapters) {
  command
      .add_option_function<std::vector<std::string>>(
          "-l,--lora",
          [&adapters](const std::vector<std::string>& texts) {
            for (const std::string& text : texts) adapters.loras.push_back(parse_lora(text));
          },
          "Merge a LoRA; ALPHA is its trainer's lora_alpha, by default 1. Repeatable")
      ->type_name("FILE[:ALPHA]")
      ->allow_extra_args(false)
      ->check(not_empty());
  command
      .add_option_function<std::string>(
          "--state", [&adapters](const std::string& file) { adapters.state = file; },
          "Start from a tuned state, or from one that --save-state wrote")
      ->check(not_empty());
}

void add_save_state(CLI::App& command, std::string& file) {
  command.add_option("--save-state", file, "Write the final state, for --state to go on from")
      ->check(not_empty());
}

/// All that decides the weights, with no word of a device.
CLI::Option* add_weight_flags(CLI::App& command, ModelFlags& flags) {
  CLI::Option* model = add_file_flags(command, flags);
  add_adapter_flags(command, flags);
  add_precision(command, "--precision", flags.precision,
                "Of the weights and the inputs to their products")
      ->default_str("fp16");
  add_quantisation_flags(command, flags.quantisation);
  command.add_option("--threads", flags.threads, "CPU threads; by default, all usable")
      ->check(between(1, 1024));
  return model;
}

CLI::Option* add_model_flags(CLI::App& command, ModelFlags& flags) {
  CLI::Option* model = add_weight_flags(command, flags);
  command.add_option("--device", flags.device, "auto, economical, ask, cpu or cuda[:N]")
      ->capture_default_str()
      ->transform([](const std::string& text) { return CLI::detail::to_lower(text); })
      ->check(expecting("auto, economical, ask, cpu or cuda[:N]", [](const std::string& text) {
        return text == "ask" || is_device_selector(text);
      }));
  command
      .add_option("--instruction-set", flags.instruction_set,
                  "CPU kernels: avx2 or portable; by default, the best")
      ->envname("GODWIT_INSTRUCTION_SET");
  command
      .add_option("--token-chunk-size", flags.token_chunk_size,
                  "Prompt tokens in a step; by default, 256, or 1024 on a GPU")
      ->check(between(1, Capacity::kMost));
  add_layer_count(command, "--gpu-layers", flags.gpu_layers,
                  "Run the last N layers on the GPU, and the rest on the CPU");
  command
      .add_option_function<std::string>(
          "--embed-device",
          [&flags](const std::string& text) { flags.embed_on_cpu = text == "cpu"; },
          "Where the embedding table is kept when a GPU is used")
      ->transform(CLI::IsMember({"cpu", "gpu"}, CLI::ignore_case))
      ->default_str("gpu");
  return model;
}

void add_generate(CLI::App& app, GenerateFlags& flags) {
  CLI::App& command = *app.add_subcommand("generate", "Continue a text");
  CLI::App& prompt = *command.add_option_group("Prompt");
  prompt.add_option("-p,--prompt", flags.prompt, "The text to continue");
  prompt.add_option("-f,--file", flags.prompt_file, "A file that holds it; - is standard input")
      ->check(not_empty());
  prompt.require_option(1);
  GenerationSettings& settings = flags.settings;
  command.add_option("-n,--max-tokens", settings.max_tokens, "The most tokens to generate")
      ->capture_default_str()
      ->check(between(0));
  command.add_option("--temperature", settings.temperature, "0 always takes the likeliest token")
      ->capture_default_str()
      ->check(between(0.0F));
  command
      .add_option("--top-p", settings.top_p,
                  "Draw from the fewest tokens that hold this much probability")
      ->capture_default_str()
      ->check(between(0.0F, 1.0F));
  command
      .add_option("--top-k", settings.top_k, "Draw from this many tokens at most; 0 is no limit")
      ->capture_default_str()
      ->check(between(0));
  command.add_option("--seed", flags.seed, "By default, a random one")
      ->check(between<std::uint64_t>(0));
  add_save_state(command, flags.save_state);
  add_model_flags(command, flags.model);
  command.callback([&flags] { generate(flags); });
}

void add_bench(CLI::App& app, BenchFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("bench", "Measure speed, on a model or on random weights");
  std::vector<std::string> shapes;
  for (const ModelShape& shape : released_shapes()) shapes.emplace_back(shape.name);
  CLI::Option* shape =
      command.add_option("--shape", flags.shape, "Random weights of a released model's sizes")
          ->capture_default_str()
          ->transform(CLI::IsMember(shapes, CLI::ignore_case));
  CLI::Option* density =
      command
          .add_option(
              "--density", flags.density,
              "The share of their feed-forward units that fire; by default, a trained model's")
          ->check(between(0.001, 0.999));
  command.add_option("--cells", flags.cells, "Each is BATCHxTOKENS")
      ->delimiter(',')
      ->capture_default_str()
      ->check(expecting("BATCHxTOKENS, such as 8x1",
                        [](const std::string& text) { return Cell::parse(text).has_value(); }));
  command.add_option("--seconds", flags.seconds, "The least time to measure each cell for")
      ->capture_default_str()
      ->check(between(0.0, 3600.0));
  command.add_flag("--json", flags.json, "Print JSON");
  add_model_flags(command, flags.model)->excludes(shape)->excludes(density);
  command.callback([&flags] { bench(flags); });
}

void add_eval(CLI::App& app, EvalFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("eval", "Measure perplexity, LAMBADA, or what quantisation changes");
  CLI::App& task = *command.add_option_group("Task");
  task.add_option("-f,--file", flags.text_file, "A text to predict; - is standard input")
      ->check(not_empty());
  CLI::Option* lambada =
      task.add_option("--lambada", flags.lambada_file,
                      R"(Lines of {"text": ...}, whose last words are to be predicted)")
          ->check(not_empty());
  task.require_option(1);
  command.add_option("--context", flags.context, "Cut the text into passages of this many tokens")
      ->capture_default_str()
      ->check(between(1))
      ->excludes(lambada);
  command.add_option("--limit", flags.limit, "The most passages to read; by default, all")
      ->check(between<std::int64_t>(1));
  command.add_option("--prefix-token", flags.prefix_token, "The id to put before each passage")
      ->capture_default_str()
      ->check(between(0));
  command.add_option("--batch", flags.batch, "Passages to read side by side")
      ->capture_default_str()
      ->check(between(1, Capacity::kMost));
  CLI::Option* kl =
      command.add_flag("--kl", flags.kl, "Also the KL divergence from the model unquantised");
  command.add_option("--baseline", flags.baseline, "Another model for --kl to compare with")
      ->check(not_empty())
      ->needs(kl);
  add_precision(command, "--baseline-precision", flags.baseline_precision,
                "By default, that of --precision")
      ->needs(kl);
  command.add_flag("--json", flags.json, "Print JSON");
  add_model_flags(command, flags.model);
  command.callback([&flags] { eval(flags); });
}

void add_logits(CLI::App& app, LogitsFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("logits", "Write the logits after each token, and the final state");
  command
      .add_option("--tokens", flags.tokens_file, "A JSON array of token ids; - is standard input")
      ->required();
  command.add_option("-o,--output", flags.output, "The safetensors file to write")
      ->required()
      ->check(not_empty());
  add_save_state(command, flags.save_state);
  add_model_flags(command, flags.model);
  command.callback([&flags] { logits(flags); });
}

void add_convert(CLI::App& app, ConvertFlags& flags) {
  CLI::App& command = *app.add_subcommand(
      "convert", "Save a model merged and quantised, or export it for web-rwkv or llama.cpp");
  command.add_option("-o,--output", flags.output, "The file to write")
      ->required()
      ->check(not_empty());
  command
      .add_option("--format", flags.format, "By default, st for .st, gguf for .gguf, else godwit")
      ->transform(CLI::IsMember({"godwit", "st", "gguf"}, CLI::ignore_case));
  add_weight_flags(command, flags.model);
  command.callback([&flags] {
    const bool plain = flags.model.precision == Precision::Fp16 &&
                       flags.model.quantisation.of_layer(0) == Scheme::None;
    if (!plain && flags.chosen_format() != "godwit") {
      throw CLI::ValidationError(
          flags.chosen_format() +
          " is written as fp16 only. To quantise or keep fp32, use --format godwit.");
    }
    convert(flags);
  });
}

void add_tokenize(CLI::App& app, TokenizeFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("tokenize", "Turn standard input into a JSON array of token ids");
  command.add_flag("--decode", flags.decode, "Turn ids back into bytes");
  add_file_flags(command, flags.model);
  command.callback([&flags] { tokenize(flags); });
}

void add_inspect(CLI::App& app, InspectFlags& flags) {
  CLI::App& command = *app.add_subcommand(
      "inspect", "Show a model's sizes and memory needs, or its buffers for a prompt");
  CLI::Option* prompt =
      command.add_option("-p,--prompt", flags.prompt, "A text to run")->check(not_empty());
  command.add_option("--dump", flags.dumps, "The buffers to show for it. Repeatable")
      ->type_name("POINT[@LAYER][:BUFFER]")
      ->capture_default_str()
      ->check(
          expecting("a hook point of docs/hooks.md, as in PostFfn@3:x",
                    [](const std::string& text) { return DumpRequest::parse(text).has_value(); }))
      ->needs(prompt);
  command.add_option("-o,--output", flags.output, "A safetensors file to write them to")
      ->check(not_empty())
      ->needs(prompt);
  add_model_flags(command, flags.model);
  command.callback([&flags] { inspect(flags); });
}

void add_named(CLI::App& app, const char* word, const char* help, std::string& name,
               void (*action)(const std::string&)) {
  CLI::App& command = *app.add_subcommand(word, help);
  command.add_option("NAME", name, "A name from `godwit models`, or hf:OWNER/REPO[/FILE]")
      ->required();
  command.callback([&name, action] { action(name); });
}

}  // namespace

int run(int argc, const char* const* argv) {
  CLI::App app("Godwit runs RWKV language models.", "godwit");
  app.set_version_flag("--version", "godwit " GODWIT_VERSION);
  app.require_subcommand(0, 1);

  GenerateFlags generate_flags;
  BenchFlags bench_flags;
  EvalFlags eval_flags;
  LogitsFlags logits_flags;
  ConvertFlags convert_flags;
  TokenizeFlags tokenize_flags;
  InspectFlags inspect_flags;
  std::string name;
  add_generate(app, generate_flags);
  add_bench(app, bench_flags);
  add_eval(app, eval_flags);
  add_logits(app, logits_flags);
  add_convert(app, convert_flags);
  add_tokenize(app, tokenize_flags);
  add_inspect(app, inspect_flags);
  app.add_subcommand("devices", "List what can run a model here")->callback(devices);
  app.add_subcommand("models", "List the models that have names, and those downloaded")
      ->callback(models);
  add_named(app, "pull", "Download a model, or its newer release", name, pull);
  add_named(app, "rm", "Delete a downloaded model", name, remove);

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
