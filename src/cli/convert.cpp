#include <filesystem>

#include <fmt/format.h>

#include "api/saving.hpp"
#include "base/ascii.hpp"
#include "base/error.hpp"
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
  bool force = false;
};

std::string chosen_format(const ConvertFlags& flags) {
  if (!flags.format.empty()) return flags.format;
  const std::string extension =
      lower_case(std::filesystem::path(flags.output).extension().string());
  return extension == ".st" || extension == ".gguf" ? extension.substr(1) : "godwit";
}

void convert(const ConvertFlags& flags) {
  const ModelFlags& model = flags.model;
  const std::string format = chosen_format(flags);
  const bool plain =
      model.precision == Precision::Fp16 && model.quantisation.of_layer(0) == Scheme::None;
  if (!plain && format != "godwit") {
    throw UsageError(format +
                     " is written as fp16 only. To quantise or keep fp32, use --format godwit.");
  }
  const ModelSource source = open_source(model);
  check_output(flags.output, source.files);
  if (!flags.force) check_replaceable(flags.output, Output::Model);
  const ModelInfo info = define_model(source.checkpoint).info;

  ProgressBar bar("Writing");
  write_model(source, model,
              format == "st"     ? ModelFormat::St
              : format == "gguf" ? ModelFormat::Gguf
                                 : ModelFormat::Godwit,
              flags.output, bar.callback());
  std::error_code error;
  const std::uint64_t bytes = std::filesystem::file_size(flags.output, error);
  note(fmt::format("Wrote {} (RWKV-{} as {}{}).", flags.output, info.version, format,
                   error ? "" : ", " + format_bytes(bytes)));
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
  add_force_flag(command, flags.force);
  add_weight_flags(command, flags.model);
  add_template_flag(command, flags.model);
}

}  // namespace godwit::cli
