#include <filesystem>

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/model_flags.hpp"
#include "model/export.hpp"
#include "model/saved_model.hpp"
#include "text/bpe.hpp"

namespace godwit::cli {
namespace {

struct ConvertFlags {
  ModelFlags model;
  std::string output;
  std::string format;  ///< "godwit", "st" or "gguf"; empty to go by the output's extension.
};

std::vector<std::string> pieces_of(const Tokenizer& tokenizer) {
  std::vector<std::string> pieces(tokenizer.size());
  for (TokenId token = 0; token < tokenizer.size(); ++token) pieces[token] = tokenizer.piece(token);
  while (!pieces.empty() && pieces.back().empty()) pieces.pop_back();
  return pieces;
}

/// In the form of World's .json, with every token as an array of bytes.
std::string json_vocabulary(const std::vector<std::string>& pieces) {
  std::vector<std::string> entries;
  for (std::size_t token = 0; token < pieces.size(); ++token) {
    std::vector<int> bytes;
    for (const char byte : pieces[token]) bytes.push_back(static_cast<unsigned char>(byte));
    if (!bytes.empty()) entries.push_back(fmt::format("\"{}\":[{}]", token, fmt::join(bytes, ",")));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ","));
}

/// The model's tokenizer.json. Empty if its tokenizer takes the longest match, and so is defined by
/// its pieces.
std::string bpe_definition(const ModelSource& source, const ModelInfo& info,
                           const std::filesystem::path& file) {
  const auto found = tokenizer_file(source, info, file);
  const std::string text = found ? read_vocabulary_file(*found) : "";
  return is_tokenizer_json(text) ? text : "";
}

/// Empty where loading finds the tokenizer by itself, or where there is none to be had.
std::string tokenizer_to_carry(const ModelSource& source, const ModelInfo& info,
                               const std::filesystem::path& file) {
  try {
    const auto tokenizer = choose_tokenizer(source, info, file);
    if (std::string bpe = bpe_definition(source, info, file); !bpe.empty()) return bpe;
    const std::vector<std::string> pieces = pieces_of(*tokenizer);
    const auto built_in = info.vocabulary == 256 ? byte_tokenizer() : world_tokenizer();
    return pieces == pieces_of(*built_in) ? "" : json_vocabulary(pieces);
  } catch (const Error& error) {
    if (!file.empty()) throw;
    note(fmt::format("Saving without a tokenizer: {}", error.what()));
    return "";
  }
}

std::vector<std::string> gguf_pieces(const ModelSource& source, const ModelInfo& info,
                                     const std::filesystem::path& file) {
  if (info.version < 6) return {};  // export_gguf() gives the better reason to refuse these.
  const auto tokenizer = choose_tokenizer(source, info, file);
  if (!bpe_definition(source, info, file).empty()) {
    fail(ErrorCode::Unsupported,
         "{} is a BPE tokenizer, and Godwit writes only World-style vocabularies to GGUF. "
         "Use --format godwit or st.",
         tokenizer->name());
  }
  return pieces_of(*tokenizer);
}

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
    throw WrongCall(format +
                    " is written as fp16 only. To quantise or keep fp32, use --format godwit.");
  }
  const ModelSource source = open_source(model);
  check_output(flags.output, source.files);
  const Checkpoint& checkpoint = source.checkpoint;
  const ModelInfo info = define_model(checkpoint).info;

  ProgressBar bar("Writing");
  const ExportOptions options{thread_count(model), bar.callback()};
  if (format == "st") {
    export_st(checkpoint, flags.output, options);
  } else if (format == "gguf") {
    export_gguf(checkpoint, gguf_pieces(source, info, model.tokenizer), flags.output, options);
  } else {
    save_model(
        checkpoint, flags.output,
        {model.precision, model.quantisation, tokenizer_to_carry(source, info, model.tokenizer),
         options.threads, options.progress});
  }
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
  add_weight_flags(command, flags.model);
}

}  // namespace godwit::cli
