#pragma once

#include <cstdint>
#include <limits>

#include "server/http/server.hpp"

namespace godwit::server {

/// What one client may ask for. docs/limits.md gives the flag and the refusal of each.
struct ServerLimits {
  /// Per call, counting the alternatives. A response holds them all in memory.
  static constexpr std::int64_t kLogProbs = 1 << 23;
  static constexpr std::int64_t kEchoedBytes = 64 << 20;  ///< Per call, over all its choices.

  http::ConnectionLimits http;
  int json_depth = 64;
  int answers = 1024;      ///< Per call: `n` times the prompts.
  int inputs = 2048;       ///< Per call: texts to embed, or candidates to score.
  int max_tokens = 32768;  ///< Per answer.
  int prompt_tokens = 1 << 20;
  std::uint64_t queue_bytes = 1 << 30;  ///< For the calls that wait or run.
  double request_seconds = 3600;        ///< The time to answer a call in full.
  int states = 64;                      ///< States that each key sends to ai00's routes.
  std::uint64_t state_bytes = std::uint64_t{16} << 30;  ///< Each key's states in the data folder.
  std::uint64_t response_bytes = 1 << 30;               ///< Stored responses and their states.
  std::uint64_t unzip_bytes = 1 << 30;                  ///< An archive's unpacked size.
};

/// How a limit is set. Its flag and its key accept the same range.
struct LimitOption {
  const char* key;   ///< In the [limits] table of Config.toml.
  const char* flag;  ///< Null if there is none.
  const char* help;
  double least = 1;
  double most = std::numeric_limits<int>::max();
  bool in_batch = false;  ///< Whether `godwit batch` has the flag too.
};

inline constexpr double kMostLimitBytes = 0x1p50;

/// Calls `visit(option, field)` for each limit. Flags and Config.toml's keys follow from this
/// table.
template <class Visit>
constexpr void for_each_limit(ServerLimits& limits, const Visit& visit) {
  const auto bytes = [&](const char* key, const char* flag, const char* help, double least,
                         std::uint64_t& field) {
    visit(LimitOption{key, flag, help, least, kMostLimitBytes}, field);
  };
  const auto per_call = [&](const char* key, const char* flag, const char* help, int& field) {
    visit(LimitOption{.key = key, .flag = flag, .help = help, .in_batch = true}, field);
  };
  const auto seconds = [&](const char* key, const char* flag, const char* help, double& field) {
    visit(LimitOption{key, flag, help, 0.001, 1e9}, field);
  };
  bytes("body_bytes", "--max-body-bytes", "Of a request's body", 1, limits.http.body_bytes);
  visit(LimitOption{"connections", "--max-connections", "Open at one time"},
        limits.http.connections);
  visit(LimitOption{"json_depth", "--max-json-depth", "Of a body's nesting", 1, 1024, true},
        limits.json_depth);
  per_call("answers", "--max-answers", "In one call: n times the prompts", limits.answers);
  per_call("inputs", "--max-inputs", "In one call: texts to embed or rank", limits.inputs);
  per_call("max_tokens", "--max-tokens", "In one answer", limits.max_tokens);
  per_call("prompt_tokens", "--max-prompt-tokens", "In one prompt", limits.prompt_tokens);
  bytes("queue_bytes", "--max-queue-bytes", "Of the calls that wait or run", 1, limits.queue_bytes);
  visit(LimitOption{"states"}, limits.states);
  bytes("state_bytes", "--max-state-bytes", "Of the states that each key stores", 0,
        limits.state_bytes);
  bytes("unzip_bytes", nullptr, nullptr, 1, limits.unzip_bytes);
  bytes("response_bytes", "--response-store-bytes", "For previous_response_id", 0,
        limits.response_bytes);
  seconds("idle_seconds", "--idle-timeout", "Seconds for a client to send or to read",
          limits.http.idle_seconds);
  seconds("request_seconds", "--request-timeout", "Seconds for a call to be answered",
          limits.request_seconds);
  seconds("drain_seconds", "--drain-timeout", "Seconds for calls to end after SIGTERM",
          limits.http.drain_seconds);
}

}  // namespace godwit::server
