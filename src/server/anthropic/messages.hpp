#pragma once

#include "server/core/call.hpp"

namespace godwit::server::anthropic {

Call read_messages(const Field& body, const CallContext& context);
JsonText count_tokens(const Field& body, const CallContext& context);

}  // namespace godwit::server::anthropic
