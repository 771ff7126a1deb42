#include <algorithm>
#include <chrono>
#include <limits>
#include <set>

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/limit_flags.hpp"
#include "cli/model_flags.hpp"
#include "cli/outputs.hpp"
#include "formats/own_file.hpp"
#include "server/batch/journal.hpp"
#include "server/batch/runner.hpp"
#include "server/core/log.hpp"
#include "server/openai/endpoints.hpp"

namespace godwit::cli {
namespace {

namespace batch = server::batch;
namespace fs = std::filesystem;

struct BatchFlags {
  ModelFlags model;
  std::string input;
  fs::path output;
  /// The runner bounds the open requests by itself.
  EngineOptions engine{.max_queue = std::numeric_limits<int>::max() / 2};
  server::ServerLimits limits;
};

/// Shows the run's progress: in place on a terminal, and otherwise as an occasional line.
class Tally {
 public:
  Tally(const server::ServedModel& served, std::size_t total) : served_(served), total_(total) {}

  void count(std::int64_t line, const std::optional<std::string>& failure) {
    constexpr std::size_t kMostNamed = 10;
    ++done_;
    if (failure && ++failed_ <= kMostNamed) note(fmt::format("Line {}: {}", line, *failure));
    if (Clock::now() < next_) return;
    next_ = Clock::now() + interval_;
    const double left =
        seconds() * static_cast<double>(total_ - done_) / static_cast<double>(done_);
    const std::string text = fmt::format("{} About {:.0f} s to go.", summary(), left);
    in_place_ ? show_status(text) : note(text);
  }

  [[nodiscard]] std::string summary() const {
    const EngineStats stats = served_.stats();
    return fmt::format("{} of {} requests in {:.1f} s; {:.0f} tokens/s read, {:.0f} written.",
                       done_, total_, seconds(), static_cast<double>(stats.read_tokens) / seconds(),
                       static_cast<double>(stats.generated_tokens) / seconds());
  }

  [[nodiscard]] std::size_t failed() const { return failed_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  const server::ServedModel& served_;
  std::size_t total_, done_ = 0, failed_ = 0;
  bool in_place_ = takes_escapes(StandardStream::Error);
  std::chrono::milliseconds interval_{in_place_ ? 100 : 10'000};
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + interval_;
};

/// The digest of a file, or of the weights in a PEFT folder. Empty for anything else, such as a
/// pipe.
std::string digest_of_adapter(const fs::path& path) {
  for (const fs::path& file :
       {path, path / "adapter_model.safetensors", path / "adapter_model.bin"}) {
    if (std::error_code ignored; fs::is_regular_file(file, ignored))
      return digest_of(file_source(file)->read_all().span);
  }
  return "";
}

/// A digest of what decides the answers. It omits the device and the precision, so that another
/// machine can finish a run.
std::string setup_of(const Model& model, const Checkpoint& checkpoint, const ModelFlags& flags) {
  const Model::Parts& parts = model.parts();
  std::string text =
      fmt::format("{} {} {}", parts.fingerprint.digest(), serialise_template(parts.chat_template),
                  digest_of(std::as_bytes(std::span(parts.model.initial_state))));
  for (const Lora& lora : flags.loras) text += digest_of_adapter(lora.file);
  if (model.info().reranker_layers > 0) {
    const std::vector<float> head = checkpoint.at("reranker.head.2.weight").open().to_floats();
    text += digest_of(std::as_bytes(std::span(head)));
  }
  for (TokenId token = 0; token < parts.tokenizer->size(); ++token)
    text.append(parts.tokenizer->piece(token)).push_back('\0');
  return digest_of(std::as_bytes(std::span(text)));
}

/// Version 1 took an unset alpha as 1, so its answers fit only if that gives the same weights.
bool merges_as_version_1(const Model& model, const ModelFlags& flags) {
  const auto is_unset = [](const Lora& lora) { return !lora.blend.rules.back().alpha; };
  if (std::ranges::none_of(flags.loras, is_unset)) return true;
  ModelOptions options;
  options.loras = flags.loras;
  for (Lora& lora : options.loras) {
    if (is_unset(lora)) lora.blend = LoraBlend::preset(1);
  }
  const Checkpoint checkpoint = godwit::open_source(flags.name, options).checkpoint;
  return fingerprint_of(checkpoint).digest() == model.parts().fingerprint.digest();
}

/// The setups that version 1 of the output format could have recorded for this run. It did not hash
/// the matrices, and guessed from the file's name whether the template reasons.
std::set<std::string> version_1_setups(const Model& model, const ModelFlags& flags) {
  if (!merges_as_version_1(model, flags)) return {};
  std::string adapters = flags.state.empty() ? "" : digest_of_adapter(flags.state);
  for (const Lora& lora : flags.loras) {
    adapters += digest_of_adapter(lora.file);
    for (const LoraBlend::Rule& rule : lora.blend.rules)
      adapters += rule.alpha ? fmt::format(" {}", *rule.alpha) : " 1 1";
  }
  const ChatTemplate& format = model.chat_template();
  std::set<std::string> setups;
  for (const bool reasons : {format.reasons, format.reasons && flags.chat_template}) {
    const std::string text = fmt::format("{} {} {}{}", model.parts().fingerprint.vectors(),
                                         format.user, reasons, adapters);
    setups.insert(digest_of(std::as_bytes(std::span(text))));
  }
  return setups;
}

void run_batch(const BatchFlags& flags) {
  server::start_log({});
  // The input checks each line as it reads it again, so lines may be added meanwhile.
  const batch::Input input(
      flags.input == "-" ? open_input(flags.input) : file_source(flags.input, OnChange::Continue),
      server::openai::kDialect, flags.limits.json_depth);
  std::optional<batch::Journal> journal;
  std::optional<AppendFile> pipe;
  if (std::error_code ignored; fs::is_other(flags.output, ignored)) {
    pipe.emplace(flags.output);
  } else if (flags.output != "-") {
    check_output(flags.output, {flags.input});
    journal.emplace(flags.output, input);
  }
  const std::shared_ptr<Device> device = choose_device(flags.model);
  const ModelSource source = open_source(flags.model);
  const Model model = load_for_text(source, device, flags.model);
  server::Settings settings;
  settings.model.engine = flags.engine;
  settings.limits = flags.limits;
  const server::CallContext context{
      settings, std::make_shared<server::ServedModel>(server::ModelBundle{{model}, settings.model},
                                                      flags.engine)};
  const std::string setup = setup_of(model, source.checkpoint, flags.model);
  if (journal) {
    std::set<std::string> setups = version_1_setups(model, flags.model);
    setups.insert(setup);
    journal->begin(setups);
  }

  const std::size_t total = input.size();
  std::vector<std::size_t> entries;
  for (std::size_t i = 0; i < total; ++i) {
    if (!journal || !journal->has(i)) entries.push_back(i);
  }
  if (entries.size() < total)
    note(fmt::format("Resuming: {} of {} requests are answered.", total - entries.size(), total));

  Tally tally(*context.served, entries.size());
  batch::run(context, setup, input, entries, [&](const batch::Finished& finished) {
    if (journal) {
      journal->add(finished.entry, finished.record);
    } else {
      pipe ? pipe->append(finished.record) : print(finished.record);
    }
    tally.count(finished.line, finished.failure);
  });
  if (journal) journal->finish();
  note(tally.summary());
  if (tally.failed() > 0) {
    fail(ErrorCode::InvalidArgument, "{} of {} requests failed; the output has each cause.{}",
         tally.failed(), total, journal ? " Another run repeats only those." : "");
  }
}

}  // namespace

void add_batch(Command program) {
  Command command = program.subcommand("batch", "Answer a file of requests in OpenAI's format");
  BatchFlags& flags = command.runs(run_batch);
  command.name("-i,--input", flags.input, "A request on each line; - is standard input").required();
  command
      .name("-o,--output", flags.output,
            "A result on each line. An earlier run's is resumed; - is standard output")
      .required();
  add_model_flags(command, flags.model);
  add_template_flag(command, flags.model);
  add_engine_flags(command, flags.engine);
  add_reranker_flag(command, flags.model);
  add_speculation_flags(command, flags.model, flags.engine.speculate);
  add_limit_flags(command, flags.limits, LimitsFor::Batch);
}

}  // namespace godwit::cli
