#pragma once

#include <optional>
#include <set>

#include "engine/prefix_cache.hpp"
#include "engine/prepared_request.hpp"
#include "engine/token_sampler.hpp"
#include "runtime/runtime.hpp"

namespace godwit::browser {

/// A model's one sequence. A scheduler would need a thread, so here the caller takes each step.
///
/// Tokens are appended, and read only when something depends on them. Work can therefore be left
/// off after any step, and the sequence still stands for exactly the tokens that it was given.
class Reader {
 public:
  Reader(LanguageModel language, int chunk_size);

  [[nodiscard]] const LanguageModel& language() const { return language_; }
  /// Whether a token can be drawn without another being appended.
  [[nodiscard]] bool can_sample() const { return has_unread() || logits_ != nullptr; }

  void append(std::span<const TokenId> tokens);
  /// Makes the sequence its start and this prompt, and keeps snapshots for later prompts. Returns
  /// how many tokens need not be read again.
  std::size_t restart(const PreparedRequest& request);

  /// Takes one step. Once all is read, that gives a token, which is not appended.
  std::optional<TokenId> step(TokenSampler& sampler);
  /// Appends and reads. Gives the logits that follow the last token, or each of them.
  std::vector<float> feed(std::span<const TokenId> tokens, bool every_row);

  [[nodiscard]] ModelState state();
  /// Returns to a new start: this state, or else the model's own.
  void reset(std::optional<ModelState> start);

 private:
  [[nodiscard]] bool has_unread() const { return read_ < tokens_.size(); }
  /// How many tokens the next step reads.
  [[nodiscard]] int next_length() const;
  StepResult run(int length, int outputs, const Readout& readout);
  /// Reads all. Gives the logits that follow the last `rows` tokens.
  std::vector<float> read_all(std::size_t rows);
  void rewind();

  LanguageModel language_;
  Runtime runtime_;
  std::optional<ModelState> start_;
  Tokens tokens_;  ///< Since the start.
  std::size_t read_ = 0;
  KeptLogits logits_;  ///< Those that follow the tokens read, if they were read back.
  PrefixCache cache_;
  std::set<std::size_t> cuts_;  ///< Where snapshots are to be taken.
};

}  // namespace godwit::browser
