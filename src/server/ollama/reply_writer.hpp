#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/core/call.hpp"
#include "server/core/token_format.hpp"

namespace godwit::server::ollama {

/// What a reply needs besides its answer.
struct ReplyPlan {
  bool is_chat = false;
  std::string model;
  std::optional<TokenFormat> token_format;  ///< Set if log-probabilities are wanted.
  /// If there is any, the reply has a `context`, which the tokenizer writes.
  std::vector<Message> history;
  std::shared_ptr<const Tokenizer> tokenizer;
};

/// A result without answers says that the model is loaded.
JsonText write_reply(const ReplyPlan& plan, const Result& result);
/// Writes a JSON object on each line.
std::unique_ptr<StreamWriter> make_reply_writer(ReplyPlan plan);

std::int64_t nanoseconds(double seconds);

/// The body of an error response.
std::string explain(const http::Refusal& refusal);

}  // namespace godwit::server::ollama
