#pragma once

#include <string_view>
#include <vector>

#include "server/core/call.hpp"

namespace godwit::server {

/// Refuses a text that is far over the limit on prompt tokens, without tokenising all of it.
void refuse_huge_text(const Model& model, std::string_view text, const ServerLimits& limits);

/// Submits all of a call's requests, or none. Throws an http::Refusal if they exceed a limit.
std::vector<Generation> submit_call(const std::vector<Request>& requests,
                                    const CallContext& context);

}  // namespace godwit::server
