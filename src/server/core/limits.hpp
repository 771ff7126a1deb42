#pragma once

#include "server/http/server.hpp"

namespace godwit::server {

/// What one client may ask for. docs/limits.md gives the flag and the refusal of each.
struct ServerLimits {
  /// In one call, with the alternatives. A response holds them all in memory.
  static constexpr std::int64_t kLogProbs = 1 << 23;
  static constexpr std::int64_t kEchoedBytes = 64 << 20;  ///< In one call, over all its choices.

  http::ConnectionLimits http;
  int json_depth = 64;
  int answers = 128;       ///< For one call: `n` times the prompts.
  int inputs = 2048;       ///< For one call: texts to embed, or candidates to score.
  int max_tokens = 32768;  ///< For one answer.
  int prompt_tokens = 1 << 20;
  double request_seconds = 3600;           ///< For one call to be answered in full.
  int states = 64;                         ///< That clients have registered.
  std::uint64_t response_bytes = 1 << 30;  ///< Of stored responses and their states.
  std::uint64_t unzip_bytes = 1 << 30;     ///< Of an archive, once unpacked.
};

}  // namespace godwit::server
