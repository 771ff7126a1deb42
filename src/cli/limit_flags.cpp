#include "cli/limit_flags.hpp"

namespace godwit::cli {

void add_call_limit_flags(Command command, server::ServerLimits& limits) {
  command.number("--max-json-depth", limits.json_depth, "Of a body's nesting", 1, 1024);
  command.number("--max-answers", limits.answers, "In one call: n times the prompts", 1);
  command.number("--max-inputs", limits.inputs, "In one call: texts to embed or rank", 1);
  command.number("--max-tokens", limits.max_tokens, "In one answer", 1);
  command.number("--max-prompt-tokens", limits.prompt_tokens, "In one prompt", 1);
}

void add_server_limit_flags(Command command, server::ServerLimits& limits) {
  const auto seconds = [&](const char* name, double& target, const char* help) {
    command.number(name, target, help, 0.001, 1e9);
  };
  command.number("--max-body-bytes", limits.http.body_bytes, "Of a request's body", 1);
  command.number("--max-connections", limits.http.connections, "Open at one time", 1);
  add_call_limit_flags(command, limits);
  command.number("--response-store-bytes", limits.response_bytes, "For previous_response_id", 0);
  seconds("--idle-timeout", limits.http.idle_seconds, "Seconds for a client to send or to read");
  seconds("--request-timeout", limits.request_seconds, "Seconds for a call to be answered");
  seconds("--drain-timeout", limits.http.drain_seconds, "Seconds for calls to end after SIGTERM");
}

}  // namespace godwit::cli
