#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/core/call.hpp"
#include "server/core/stamps.hpp"

namespace godwit::server::anthropic {

/// What a message needs besides its answer.
struct MessagePlan {
  std::string model;
  std::vector<std::string> stop_sequences;
  /// Whether the request has a cache_control. Only then are cached tokens counted apart.
  bool marks_cache = false;
};

JsonText write_message(const MessagePlan& plan, const Result& result);
std::unique_ptr<StreamWriter> make_message_writer(MessagePlan plan);

/// The body of an error response.
std::string explain(const http::Refusal& refusal);

}  // namespace godwit::server::anthropic
