#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "godwit/generation.hpp"
#include "godwit/model.hpp"
#include "godwit/request.hpp"
#include "server/limits.hpp"

namespace godwit::server {

/// Refuses a text that has far more tokens than a prompt may, without tokenising all of it.
void refuse_huge_text(const Model& model, std::string_view text, const Limits& limits);

/// Submits all of a call's requests, or none. Throws an http::Refusal if they pass a limit.
std::vector<Generation> submit_call(const Model& model, const std::vector<Request>& requests,
                                    const Limits& limits,
                                    const std::function<Generation(const Request&)>& submit);

}  // namespace godwit::server
