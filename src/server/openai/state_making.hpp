#pragma once

#include "server/core/call.hpp"
#include "server/core/state_store.hpp"

// The two ways to a stored state: reading a text or a chat, and sending a file.

namespace godwit::server::openai {

Call read_new_state(const Field& body, const CallContext& context);
/// Keeps the file as it is, once the model has accepted it.
StateRecord store_state_file(std::string_view id, std::string_view content,
                             const CallContext& context);

JsonText describe_state(const StateRecord& record);

}  // namespace godwit::server::openai
