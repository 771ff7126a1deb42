#include <filesystem>

#include <fmt/format.h>

#include "api/saving.hpp"
#include "base/ascii.hpp"
#include "base/error.hpp"
#include "calibration/calibrate.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "cli/outputs.hpp"

namespace godwit::cli {
namespace {

struct ConvertFlags {
  ModelFlags model;
  std::string output;
  std::string format;  ///< "godwit", "st" or "gguf". If empty, the output's extension decides.
  std::string calibration_file;
  double bits = CalibrationOptions().bits;
  bool force = false;
};

std::string chosen_format(const ConvertFlags& flags) {
  if (!flags.format.empty()) return flags.format;
  const std::string extension =
      lower_case(std::filesystem::path(flags.output).extension().string());
  return extension == ".st" || extension == ".gguf" ? extension.substr(1) : "godwit";
}

/// Replaces the source's checkpoint with a quantised one, and describes what that loses.
std::string calibrate_source(ModelSource& source, const ModelInfo& info,
                             const ConvertFlags& flags) {
  const CalibrationText text = calibration_text(
      open_input(flags.calibration_file), choose_tokenizer(source, info, flags.model.tokenizer));
  const std::shared_ptr<Device> device = choose_device(flags.model);
  note("Device: " + describe(device->info()));
  const auto report = [](const std::string& line) {
    takes_escapes(StandardStream::Error) ? show_status(line) : note(line);
  };
  Calibrated result =
      calibrate(source.checkpoint, text, *device, {flags.bits, thread_count(flags.model), report});
  source.checkpoint = std::move(result.checkpoint);
  return fmt::format("KL divergence: {:.2g} nats a token, on {} tokens of held-out text.",
                     result.divergence, text.held_out.size());
}

void convert(const ConvertFlags& flags) {
  const ModelFlags& model = flags.model;
  const std::string format = chosen_format(flags);
  const bool plain =
      model.precision == Precision::Fp16 && model.quantisation.of_layer(0) == Scheme::None;
  const bool calibrates = !flags.calibration_file.empty();
  if (calibrates && !plain) {
    throw UsageError(
        "--calibrate chooses every matrix's encoding. Leave out --precision and the --quant flags, "
        "and set the size with --bits.");
  }
  if ((!plain || calibrates) && format != "godwit") {
    throw UsageError(format +
                     " is written as fp16 only. To quantise or keep fp32, use --format godwit.");
  }
  ModelSource source = open_source(model);
  if (calibrates) source.files.emplace_back(flags.calibration_file);
  check_output(flags.output, source.files);
  if (!flags.force) check_replaceable(flags.output, Output::Model);
  const ModelInfo info = define_model(source.checkpoint).info;
  const std::string loss = calibrates ? calibrate_source(source, info, flags) : "";

  ProgressBar bar("Writing");
  write_model(source, model,
              format == "st"     ? ModelFormat::St
              : format == "gguf" ? ModelFormat::Gguf
                                 : ModelFormat::Godwit,
              flags.output, bar.callback());
  std::error_code error;
  const std::uint64_t bytes = std::filesystem::file_size(flags.output, error);
  note(fmt::format("Wrote {} ({} as {}{}).", flags.output, architecture_of(info), format,
                   error ? "" : ", " + format_bytes(bytes)));
  if (calibrates) note(loss);
}

}  // namespace

void add_convert(Command program) {
  Command command = program.subcommand(
      "convert", "Save a model merged and quantised, or export it for web-rwkv or llama.cpp");
  ConvertFlags& flags = command.runs(convert);
  command.name("-o,--output", flags.output, "The file to write").required();
  const auto set_format = [&](const std::string& text) { flags.format = text; };
  command.choice("--format", {"godwit", "st", "gguf"}, set_format,
                 "By default, st for .st, gguf for .gguf, else godwit");
  const Flag text =
      command.name("--calibrate", flags.calibration_file,
                   "Quantise, fitting the weights to this text; - for standard input");
  command
      .number("--bits", flags.bits, "The size to calibrate for: 4.5 is NF4's, 6.5 Int6's",
              CalibrationOptions::kLeastBits, CalibrationOptions::kMostBits)
      .needs(text);
  add_device_flag(command, flags.model).needs(text);
  add_force_flag(command, flags.force);
  add_weight_flags(command, flags.model);
  add_reranker_flag(command, flags.model);
  add_template_flag(command, flags.model);
}

}  // namespace godwit::cli
