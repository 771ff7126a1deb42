#include "engine/generator.hpp"

#include <utility>

#include "base/error.hpp"

namespace godwit {

Generator::Generator(Runtime& runtime, int slot, std::span<const TokenId> prompt,
                     const GenerationSettings& settings)
    : runtime_(runtime),
      settings_(settings),
      random_(settings.seed),
      input_{{{slot, {prompt.begin(), prompt.end()}}}, Scores::None} {
  if (prompt.empty())
    fail(ErrorCode::InvalidArgument, "the prompt is empty. Give at least one token.");
  for (const TokenId token : prompt) check_token(runtime.program(), token);
}

PendingStep Generator::request_token() {
  Sequence& sequence = input_.sequences.front();
  if (requested_++ > 0) sequence.tokens.emplace_back(LastSampled{});
  sequence.sampler =
      Sampler{settings_.temperature, settings_.top_p, settings_.top_k, random_.uniform()};
  PendingStep step = runtime_.submit(input_);
  while (!input_.exhausted()) step = runtime_.submit(input_);
  return step;
}

/// Feeds the last token, or the prompt if no token was asked for.
void Generator::catch_up() {
  Sequence& sequence = input_.sequences.front();
  if (requested_ > 0) sequence.tokens.emplace_back(LastSampled{});
  sequence.outputs = Outputs::None;
  sequence.sampler.reset();
  while (!input_.exhausted()) runtime_.submit(input_);
}

std::optional<TokenId> Generator::next() {
  if (ended_) return std::nullopt;
  if (!ahead_ && requested_ >= settings_.max_tokens) {
    ended_ = true;
    if (settings_.keep_state) catch_up();
    return std::nullopt;
  }
  PendingStep step = ahead_ ? *std::exchange(ahead_, std::nullopt) : request_token();
  // The first token does not wait for a second step, which on a CPU runs within submit().
  if (!settings_.keep_state && requested_ > 1 && requested_ < settings_.max_tokens)
    ahead_ = request_token();

  const TokenId token = *std::move(step).get().entries.front().token;
  if (token == kNoToken) fail_on_overflow();
  if (token != settings_.stop_token) return token;
  ahead_.reset();
  ended_ = true;
  return std::nullopt;
}

}  // namespace godwit
