#pragma once

#include <string_view>
#include <vector>

#include "server/core/call.hpp"
#include "server/core/queue_budget.hpp"

namespace godwit::server {

/// Refuses a text that is far over the limit on prompt tokens, without tokenising all of it.
void refuse_huge_text(const Model& model, std::string_view text, const ServerLimits& limits);

/// A body's `cache_salt`, or "".
std::string read_cache_salt(const Field& body);

struct SubmittedCall {
  std::unique_ptr<QueueBudget::Charge> charge;  ///< Null if the context has no budget.
  std::vector<Generation> generations;
};

/// Submits all of a call's requests as the caller's, or none. Throws an http::Refusal if they
/// exceed a limit. Calls with the same `number` share the batch as one, in their order of arrival.
SubmittedCall submit_call(Call& call, const CallContext& context, std::uint64_t number);

}  // namespace godwit::server
