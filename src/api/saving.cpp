#include "api/saving.hpp"

#include <fmt/format.h>

#include "api/loading.hpp"
#include "base/error.hpp"
#include "model/export.hpp"
#include "model/saved_model.hpp"
#include "text/vocabulary.hpp"

namespace godwit {
namespace {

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
  if (choose_tokenizer(source, info, file)->takes_longest_match()) return "";
  return read_vocabulary_file(*tokenizer_file(source, info, file));
}

/// Empty if loading would find the tokenizer by itself, or if the model has none.
std::string tokenizer_to_carry(const ModelSource& source, const ModelInfo& info,
                               const ModelOptions& options) {
  const std::filesystem::path& file = options.tokenizer;
  try {
    const auto tokenizer = choose_tokenizer(source, info, file);
    if (std::string bpe = bpe_definition(source, info, file); !bpe.empty()) return bpe;
    const std::vector<std::string> pieces = pieces_of(*tokenizer);
    const auto built_in = info.vocabulary == 256 ? byte_tokenizer() : world_tokenizer();
    return pieces == pieces_of(*built_in) ? "" : json_vocabulary(pieces);
  } catch (const Error& error) {
    if (!file.empty()) throw;
    if (options.notify) options.notify(fmt::format("Saving without a tokenizer: {}", error.what()));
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

}  // namespace

void write_model(const ModelSource& source, const ModelOptions& options, ModelFormat format,
                 const std::filesystem::path& path, const Progress& progress) {
  const Checkpoint& checkpoint = source.checkpoint;
  const ModelInfo info = define_model(checkpoint).info;
  if (format != ModelFormat::Godwit && (info.embedder || info.ranks.deep_embed > 0)) {
    fail(ErrorCode::Unsupported,
         "{} is an {}, which neither llama.cpp nor web-rwkv runs. Use --format godwit.",
         checkpoint.name(), architecture_of(info));
  }
  const TemplateChoice chat =
      choose_template(source, info, options.chat_template, options.speakers);
  ExportOptions common{thread_count(options), progress};
  if (chat.known) common.chat_template = serialise_template(chat.format);
  const auto end_token = options.tokenizer.empty() ? source.end_token : std::nullopt;
  switch (format) {
    case ModelFormat::St: return export_st(checkpoint, path, common);
    case ModelFormat::Gguf:
      if (chat.known) common.jinja_template = jinja_template(chat.format);
      common.paragraphs = chat.known && chat.format.paragraphs;
      common.end_token = end_token.value_or(0);
      return export_gguf(checkpoint, gguf_pieces(source, info, options.tokenizer), path, common);
    case ModelFormat::Godwit:
      return save_model(
          checkpoint, path,
          {options.precision, options.quantisation, tokenizer_to_carry(source, info, options),
           common.threads, progress, common.chat_template, end_token});
  }
}

}  // namespace godwit
