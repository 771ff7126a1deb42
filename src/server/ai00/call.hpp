#pragma once

#include <memory>
#include <string>

#include "server/admin/routes.hpp"
#include "server/pump.hpp"

namespace godwit::server::ai00 {

/// One call to a route under /api/oai, with the model that answers it.
struct Call {
  const admin::Context& context;
  const Pump& pump;
  const http::ExchangePtr& exchange;
  std::shared_ptr<ServedModel> served;
  Field body;

  /// A request to read this text from the body's `state`, which is registered if it is a new one.
  [[nodiscard]] Request request_for(MarkedText prompt) const;
  /// What a response gives as `model`.
  [[nodiscard]] std::string model_json() const;
};

void chat(const Call& call);
void complete(const Call& call);
void choose(const Call& call);
void read_state(const Call& call);
void embed_chunks(const Call& call);
void embed_layer(const Call& call);

/// A list of strings, end to end.
std::string joined(const Field& list);
/// The token that stands in for an empty prompt is not counted.
std::string usage_json(const Outcome& outcome, bool empty_prompt);
std::string error_json(const http::Refusal& refusal);

}  // namespace godwit::server::ai00
