#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/pipeline/bpe.hpp"
#include "text/pipeline/component.hpp"
#include "text/pipeline/preparation.hpp"

namespace godwit::pipeline {

/// What is cut from the ends of a whole text, such as the space that encoding put before it.
struct Margins {
  std::string content = " ";
  int start = 0;  ///< The most copies of `content` to cut.
  int stop = 0;

  [[nodiscard]] std::string trim(std::string_view text) const;
};

/// The decoders of a tokenizer.json, as a rule that gives each token its bytes whatever its
/// neighbours. Streaming, stop strings and grammars all depend on that.
class Decoder {
 public:
  /// For a file that has no decoder, this undoes what its other parts do.
  Decoder(const nlohmann::json& file, const Preparation& preparation, const Bpe::Options& model);

  [[nodiscard]] std::string piece(std::string spelling) const;
  [[nodiscard]] const Margins& margins() const { return margins_; }
  [[nodiscard]] bool byte_level() const { return byte_level_; }

 private:
  void add(const Component& step);
  void add_inverse_of(const Preparation& preparation, const Bpe::Options& model);
  void add_replace(Regex pattern, std::string content);
  void add_byte_letters();
  void add_word_starts(std::string prefix);
  void add_word_ends(std::string_view suffix);

  std::vector<std::function<std::string(const std::string&)>> steps_;
  Margins margins_;
  bool byte_level_ = false;
  bool fused_ = false;  ///< The steps so far have made one text of the tokens.
};

}  // namespace godwit::pipeline
