// The choice of a model's tokenizer.

#include "api/models.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "hub/hub.hpp"
#include "model/vocabulary_size.hpp"
#include "text/end_token.hpp"
#include "text/pipeline/tokenizer_json.hpp"
#include "text/vocabulary.hpp"

namespace godwit {
namespace {

struct Choice {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::shared_ptr<const ByteSource> file;
};

Choice load(const std::shared_ptr<const ByteSource>& file) { return {load_tokenizer(*file), file}; }

Choice require_fit(Choice choice, const ModelInfo& model) {
  if (tokenizer_fits(choice.tokenizer->size(), model)) return choice;
  fail(ErrorCode::InvalidArgument,
       "the vocabulary ({}) has {} tokens and does not fit the model, which has {}. Name the "
       "model's own vocabulary with --tokenizer.",
       choice.tokenizer->name(), choice.tokenizer->size(), model.vocabulary);
}

/// Only a model that was named on the hub may cause a download; for others the cache must have it.
std::optional<std::filesystem::path> find_neox(const ModelSource& source) {
  const Hub hub(HubConfig::from_environment());
  return source.from_hub ? hub.fetch(kNeoXTokenizer) : hub.find(kNeoXTokenizer);
}

Choice choose(const ModelSource& source, const ModelInfo& model,
              const std::filesystem::path& file) {
  if (!file.empty()) return require_fit(load(file_source(file)), model);
  if (source.carried_tokenizer) return require_fit(load(source.carried_tokenizer), model);
  if (!source.carried_pieces.empty()) {
    Choice carried{
        piece_tokenizer("the tokenizer in " + source.checkpoint.name(), source.carried_pieces)};
    // A GGUF file lists a token for every row, however many of them are padding.
    return std::ssize(source.carried_pieces) == model.vocabulary ? carried
                                                                 : require_fit(carried, model);
  }

  std::string passed_over;
  for (const std::filesystem::path& path : source.nearby_tokenizers) {
    try {
      Choice nearby = load(file_source(path));
      if (tokenizer_fits(nearby.tokenizer->size(), model)) return nearby;
      passed_over += fmt::format("\n  {} has {} tokens.", path.string(), nearby.tokenizer->size());
    } catch (const Error& error) {
      // A built-in vocabulary must not stand in for one that may well be the model's.
      if (error.code() == ErrorCode::OutOfMemory) throw;
      if (error.code() == ErrorCode::Unsupported &&
          tokenizer_fits(pipeline::count_tokens(read_vocabulary_file(*file_source(path))), model))
        throw;
      passed_over += fmt::format("\n  {}", error.what());
    }
  }
  if (model.vocabulary == 256) return {byte_tokenizer()};
  if (!is_pile_model(model)) {
    if (tokenizer_fits(world_tokenizer()->size(), model)) return {world_tokenizer()};
    fail(ErrorCode::InvalidArgument,
         "{} has {} tokens, which fits neither the World vocabulary ({}) nor any beside it. Name "
         "the model's own vocabulary with --tokenizer.{}",
         source.checkpoint.name(), model.vocabulary, world_tokenizer()->size(), passed_over);
  }
  try {
    if (const auto neox = find_neox(source)) return require_fit(load(file_source(*neox)), model);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) throw;
    passed_over += fmt::format("\n  {}", error.what());
  }
  fail(ErrorCode::InvalidArgument,
       "{} has {} tokens, so it is a Pile model and needs the GPT-NeoX tokenizer. Run `godwit pull "
       "{}`, put 20B_tokenizer.json beside the model, or name that file with --tokenizer.{}",
       source.checkpoint.name(), model.vocabulary, kNeoXTokenizer, passed_over);
}

}  // namespace

std::shared_ptr<const Tokenizer> choose_tokenizer(const ModelSource& source, const ModelInfo& model,
                                                  const std::filesystem::path& file) {
  const std::optional<TokenId> end = file.empty() ? source.end_token : std::nullopt;
  if (end >= model.vocabulary) {
    fail(ErrorCode::BadFormat,
         "{} names the end token {}, but has only {} tokens. Convert it again.",
         source.checkpoint.name(), *end, model.vocabulary);
  }
  return with_end_token(choose(source, model, file).tokenizer, end);
}

std::shared_ptr<const ByteSource> tokenizer_file(const ModelSource& source, const ModelInfo& model,
                                                 const std::filesystem::path& file) {
  return choose(source, model, file).file;
}

}  // namespace godwit
