#include "text/pipeline/pipeline_tokenizer.hpp"

#include <bitset>
#include <utility>

#include "text/unicode.hpp"

namespace godwit::pipeline {
namespace {

/// Those that are looked for before the normalizers, or after them and as they would leave them.
AddedTokens added_tokens_of(const Pipeline& pipeline, bool normalized) {
  std::vector<AddedToken> chosen;
  for (const AddedToken& token : pipeline.added_tokens) {
    if (token.normalized != normalized) continue;
    AddedToken& copy = chosen.emplace_back(token);
    if (!normalized) continue;
    copy.content.clear();
    StepRunner(token.content)
        .run(pipeline.preparation.normalizers, {token.content},
             [&](Word word) { copy.content = word.text; });
  }
  return AddedTokens(chosen);
}

class PipelineTokenizer final : public Tokenizer {
 public:
  PipelineTokenizer(std::string name, Pipeline pipeline)
      : name_(std::move(name)),
        pipeline_(std::move(pipeline)),
        raw_tokens_(added_tokens_of(pipeline_, false)),
        normalized_tokens_(added_tokens_of(pipeline_, true)) {
    for (TokenId token = 0; token < size(); ++token) {
      if (piece(token).size() == 1) bytes_.set(static_cast<unsigned char>(piece(token)[0]));
    }
  }

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const override {
    return encode_at({text, Word::Place::Start});
  }

  [[nodiscard]] std::vector<TokenId> encode_continuation(std::string_view text) const override {
    return encode_at({text, Word::Place::Continuation});
  }

  [[nodiscard]] std::string decode(std::span<const TokenId> tokens) const override {
    return pipeline_.margins.trim(Tokenizer::decode(tokens));
  }

  [[nodiscard]] std::string_view piece(TokenId token) const override {
    return pipeline_.pieces.piece(token);
  }

  [[nodiscard]] int size() const override { return pipeline_.pieces.size(); }

  [[nodiscard]] std::optional<TokenId> end_of_text() const override {
    return pipeline_.end_of_text;
  }

  [[nodiscard]] bool takes_longest_match() const override { return false; }

  [[nodiscard]] const std::string& name() const override { return name_; }

 private:
  /// A file has its own rule for characters that it lacks, but none for bytes outside UTF-8.
  void check_bytes(std::string_view text) const {
    for (std::size_t at = 0; (at += valid_utf8_length(text.substr(at))) < text.size(); ++at) {
      if (!bytes_[static_cast<unsigned char>(text[at])]) fail_on_byte(name_, text[at], at);
    }
  }

  [[nodiscard]] std::vector<TokenId> encode_at(Word text) const {
    check_bytes(text.text);
    const Preparation& steps = pipeline_.preparation;
    std::vector<TokenId> tokens;
    StepRunner runner(text.text);
    const WordSink model = [&](Word word) { pipeline_.model(word.text, tokens); };
    const WordSink split = [&](Word part) { runner.run(steps.pre_tokenizers, part, model); };
    const WordSink cut = [&](Word part) { normalized_tokens_.cut_out(part, tokens, split); };
    raw_tokens_.cut_out(text, tokens, [&](Word part) { runner.run(steps.normalizers, part, cut); });
    return tokens;
  }

  std::string name_;
  Pipeline pipeline_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
  std::bitset<256> bytes_;  ///< Those that have a token of their own.
};

}  // namespace

std::shared_ptr<const Tokenizer> pipeline_tokenizer(std::string name, Pipeline pipeline) {
  return std::make_shared<PipelineTokenizer>(std::move(name), std::move(pipeline));
}

}  // namespace godwit::pipeline
