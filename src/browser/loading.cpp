#include "browser/loading.hpp"

#include "backend/webgpu/device.hpp"
#include "base/error.hpp"
#include "model/containers.hpp"
#include "model/fingerprint.hpp"
#include "model/saved_model.hpp"
#include "model/vocabulary_size.hpp"
#include "text/end_token.hpp"
#include "text/template_choice.hpp"

namespace godwit::browser {
namespace {

std::shared_ptr<const Tokenizer> choose_tokenizer(const TensorFile& file, const ModelInfo& model,
                                                  const ByteSource* given) {
  if (given != nullptr) return load_tokenizer(*given);
  const std::string name = "the tokenizer in " + file.source->name();
  if (const std::string_view text = file.text(kSavedTokenizerKey); !text.empty())
    return load_tokenizer(*memory_source(name, {std::as_bytes(std::span(text))}));
  if (std::vector<std::string> pieces = gguf_vocabulary(file); !pieces.empty())
    return piece_tokenizer(name, std::move(pieces));
  return model.vocabulary == 256 ? byte_tokenizer() : world_tokenizer();
}

}  // namespace

LanguageModel load_language_model(const std::shared_ptr<const ByteSource>& file,
                                  const ByteSource* vocabulary, const LoadOptions& options) {
  std::shared_ptr<Device> device = webgpu::open(0);
  const TensorFile tensors = open_tensor_file(file);
  const Checkpoint checkpoint = read_checkpoint(tensors);
  const ModelInfo info = define_model(checkpoint).info;
  const bool is_pile = is_pile_model(info);
  std::shared_ptr<const Tokenizer> tokenizer = choose_tokenizer(tensors, info, vocabulary);
  // A GGUF file lists a token for every row, however many of them are padding.
  if (!tokenizer_fits(tokenizer->size(), info) &&
      std::ssize(gguf_vocabulary(tensors)) != info.vocabulary) {
    fail(ErrorCode::InvalidArgument,
         "the vocabulary ({}) has {} tokens and does not fit {}, which has {}. Give the model's "
         "own{} as its tokenizer.",
         tokenizer->name(), tokenizer->size(), file->name(), info.vocabulary,
         is_pile ? ", GPT-NeoX's 20B_tokenizer.json," : "");
  }
  if (const auto end = end_token_of(tensors); vocabulary == nullptr && end < info.vocabulary)
    tokenizer = with_end_token(tokenizer, end);
  const TemplateChoice chat_template =
      choose_chat_template({.stored = std::string(tensors.text(kStoredTemplateKey)),
                            .published = std::string(tensors.text(kPublishedTemplateKey)),
                            .names = {file->name(), std::string(tensors.text("general.name"))},
                            .version = info.version,
                            .pile_vocabulary = is_pile});
  return {load_model(checkpoint, std::move(device), options), std::move(tokenizer),
          fingerprint_of(checkpoint), chat_template.format};
}

}  // namespace godwit::browser
