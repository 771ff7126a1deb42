#pragma once

#include <optional>
#include <set>

#include "engine/prefix_cache.hpp"
#include "engine/prepared_request.hpp"
#include "engine/token_sampler.hpp"
#include "runtime/runtime.hpp"

namespace godwit::browser {

/// A model's only sequence. A scheduler would need a thread, so here the caller drives each step.
///
/// Appended tokens are processed only when something depends on them. Work can therefore stop after
/// any step, and the sequence still represents exactly the tokens that it was given.
class Reader {
 public:
  Reader(LanguageModel language, int chunk_size);

  [[nodiscard]] const LanguageModel& language() const { return language_; }
  /// Whether a token can be sampled without appending another first.
  [[nodiscard]] bool can_sample() const { return has_unread() || logits_ != nullptr; }

  void append(std::span<const TokenId> tokens);
  /// Replaces the sequence with this prompt, and keeps snapshots in the prefix cache. Returns the
  /// number of cached tokens.
  std::size_t restart(const PreparedRequest& request);

  /// Runs one step. Once the prefill is done, it returns a sampled token, which is not appended.
  std::optional<TokenId> step(TokenSampler& sampler);
  /// Appends the tokens and processes them. Returns the logits after the last token, or after each.
  std::vector<float> feed(std::span<const TokenId> tokens, bool every_row);

  [[nodiscard]] ModelState state();
  /// Restarts from this state, or else from the model's initial state.
  void reset(std::optional<ModelState> start);

 private:
  [[nodiscard]] bool has_unread() const { return read_ < tokens_.size(); }
  /// How many tokens the next step processes.
  [[nodiscard]] int next_length() const;
  StepResult run(int length, int outputs, const Readout& readout);
  /// Processes all pending tokens. Returns the logits after each of the last `rows`.
  std::vector<float> read_all(std::size_t rows);
  void rewind();

  LanguageModel language_;
  Runtime runtime_;
  std::optional<ModelState> start_;
  Tokens tokens_;  ///< Since the start.
  std::size_t read_ = 0;
  KeptLogits logits_;  ///< The logits after the last processed token, if they were read back.
  PrefixCache cache_;
  std::set<std::size_t> cuts_;  ///< Where snapshots are to be taken.
};

}  // namespace godwit::browser
