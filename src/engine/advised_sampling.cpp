#include "engine/advised_sampling.hpp"

namespace godwit {
namespace {

Sampling advised_row(const ChatTemplate& format, ReplyKind kind) {
  // World and Raven, as web-rwkv and ai00 sample them.
  if (!format.reasons) return {.penalties = {0.3F, 0.3F, 0.996F}, .top_p = 0.5F};
  // From irwkv, for G1l.
  if (kind.reasons) {
    return {.penalties = {1, 0.09F, 0.994F},
            .temperature = 0.96F,
            .top_p = 0.9F,
            .temperature_last = true};
  }
  // These two are from G1's model card.
  if (kind.may_call) return {.temperature = 0};
  return {.penalties = {2, 0.1F, 0.99F}, .top_p = 0.5F, .temperature_last = true};
}

}  // namespace

Sampling advised_sampling(const ChatTemplate& format, int vocabulary, ReplyKind kind) {
  Sampling sampling = advised_row(format, kind);
  // JSON must repeat its punctuation, and where tokens are bytes, words must repeat letters.
  if (kind.may_call || kind.constrained || vocabulary <= 256) sampling.penalties = {};
  return sampling;
}

}  // namespace godwit
