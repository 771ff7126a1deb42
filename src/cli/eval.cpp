#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "engine/evaluation.hpp"

namespace godwit::cli {
namespace {

struct EvalFlags {
  ModelFlags model;
  std::string text_file;  ///< Exactly one of the two files is named.
  std::string lambada_file;
  int context = 1024;
  std::int64_t limit = std::numeric_limits<std::int64_t>::max();
  TokenId prefix_token = 0;
  int batch = 16;
  bool kl = false;
  std::string baseline;  ///< Empty for the model itself.
  std::optional<Precision> baseline_precision;
  bool json = false;
};

using Json = nlohmann::ordered_json;

double ratio(auto part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// The flags of the model that --kl compares with.
ModelFlags baseline_flags(const EvalFlags& flags) {
  ModelFlags baseline = flags.model;
  baseline.quantisation = {};
  baseline.state_precision = Precision::Fp32;
  baseline.precision = flags.baseline_precision.value_or(baseline.precision);
  if (!flags.baseline.empty()) {
    baseline.name = flags.baseline;
  } else if (flags.model.quantisation.of_layer(0) == Scheme::None &&
             baseline.precision == flags.model.precision &&
             flags.model.state_precision != Precision::Fp16) {
    fail(ErrorCode::InvalidArgument,
         "--kl would compare the model with itself. Add -q or another --quant flag, or name "
         "another --baseline or --baseline-precision.");
  }
  return baseline;
}

/// LAMBADA's perplexity is that of a whole word, however many tokens it has.
Json describe_fit(const Fit& fit, const Evaluation& result, const PassageCounts& counts,
                  bool lambada) {
  if (lambada) {
    return {{"perplexity", std::exp(ratio(fit.loss, result.passages))},
            {"accuracy", ratio(fit.right_passages, result.passages)}};
  }
  return {{"perplexity", std::exp(ratio(fit.loss, result.tokens))},
          {"bits_per_byte", ratio(fit.loss / std::numbers::ln2, counts.predicted_bytes)}};
}

void print_results(const Json& results) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [key, value] : results.items()) {
    std::string label = key;
    std::ranges::replace(label, '_', ' ');
    rows.push_back({label, value.is_number_float() ? fmt::format("{:.6g}", value.get<double>())
                                                   : value.dump()});
  }
  print_table(rows);
}

Json summarise(const Evaluation& result, const PassageCounts& counts, const EvalFlags& flags) {
  const bool lambada = !flags.lambada_file.empty();
  Json results{
      {"passages", result.passages}, {"tokens", result.tokens}, {"bytes", counts.predicted_bytes}};
  results.update(describe_fit(result.model, result, counts, lambada));
  if (!flags.kl) return results;
  const Json baseline = describe_fit(result.baseline, result, counts, lambada);
  for (const auto& [key, value] : baseline.items()) results["baseline_" + key] = value;
  results["kl_divergence"] = ratio(result.divergence, result.tokens);
  results["equal_top_tokens"] = ratio(result.equal_top_tokens, result.tokens);
  return results;
}

void eval(const EvalFlags& flags) {
  const ModelFlags compared = flags.kl ? baseline_flags(flags) : flags.model;
  const std::shared_ptr<Device> device = choose_device(flags.model);
  const bool lambada = !flags.lambada_file.empty();
  const auto file = open_input(lambada ? flags.lambada_file : flags.text_file);
  const ModelSource source = open_source(flags.model);
  const ModelSource baseline_source = flags.baseline.empty() ? source : open_source(compared);
  const Definition definition = define_model(source.checkpoint);
  check_token(definition.program, flags.prefix_token);
  const auto tokenizer = choose_tokenizer(source, definition.info, flags.model.tokenizer);

  const Passages passages =
      first_passages(lambada ? lambada_passages(file, tokenizer, flags.prefix_token)
                             : text_passages(file, tokenizer, flags.prefix_token, flags.context),
                     flags.limit);
  const PassageCounts counts = count_passages(passages, *tokenizer);
  if (counts.passages == 0) {
    fail(ErrorCode::InvalidArgument, "{} is empty. Give a file with text to predict.",
         file->name());
  }

  const auto slots = static_cast<int>(std::min<std::int64_t>(flags.batch, counts.passages));
  const Capacity capacity = capacity_for(flags.model, device->info(), slots);
  Runtime runtime(load(source.checkpoint, device, flags.model, slots), capacity);
  std::optional<Runtime> baseline;
  if (flags.kl) {
    note("Baseline:");
    baseline.emplace(load(baseline_source.checkpoint, device, compared, slots), capacity);
  }

  ProgressBar bar("Evaluating", true);
  const auto progress = [&, show = bar.callback()](std::int64_t read) {
    const auto bytes = static_cast<double>(counts.bytes);
    show(static_cast<std::uint64_t>(bytes * ratio(read, counts.tokens)), counts.bytes);
  };
  const auto start = std::chrono::steady_clock::now();
  const Evaluation result = evaluate(
      runtime, passages, {baseline ? &*baseline : nullptr, thread_count(flags.model), progress});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  note(fmt::format("Read {} tokens at {:.1f} tokens/s.", counts.tokens,
                   static_cast<double>(counts.tokens) / time.count()));

  const Json results = summarise(result, counts, flags);
  if (!flags.json) return print_results(results);
  Json report{{"model", source.checkpoint.name()},
              {"file", file->name()},
              {"precision", name_of(flags.model.precision)},
              {"weights", describe_weights(runtime.program())},
              {"prefix_token", flags.prefix_token}};
  if (!lambada) report["context"] = flags.context;
  report.update(results);
  print(report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace

void add_eval(Command program) {
  Command command =
      program.subcommand("eval", "Measure perplexity, LAMBADA, or what quantisation changes");
  EvalFlags& flags = command.runs(eval);
  Command task = command.one_of("Task");
  task.name("-f,--file", flags.text_file, "A text to predict; - is standard input");
  const Flag lambada = task.name("--lambada", flags.lambada_file,
                                 R"(Lines of {"text": ...}, whose last words are to be predicted)");
  command.number("--context", flags.context, "Cut the text into passages of this many tokens", 1)
      .excludes(lambada);
  command.number("--limit", flags.limit, "The most passages to read; by default, all", 1);
  command.number("--prefix-token", flags.prefix_token, "The id to put before each passage", 0);
  command.number("--batch", flags.batch, "Passages to read side by side", 1, Capacity::kMost);
  const Flag kl =
      command.toggle("--kl", flags.kl, "Also the KL divergence from the model unquantised");
  command.name("--baseline", flags.baseline, "Another model for --kl to compare with").needs(kl);
  const auto set_precision = [&](Precision precision) { flags.baseline_precision = precision; };
  add_precision(command, "--baseline-precision", set_precision, "By default, that of --precision")
      .needs(kl);
  command.toggle("--json", flags.json, "Print JSON");
  add_model_flags(command, flags.model);
}

}  // namespace godwit::cli
