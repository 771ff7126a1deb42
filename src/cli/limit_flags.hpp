#pragma once

#include "cli/arguments.hpp"
#include "server/core/limits.hpp"

namespace godwit::cli {

/// Those on what one body may ask for, in a batch too.
void add_call_limit_flags(Command command, server::ServerLimits& limits);
/// Those and all the others.
void add_server_limit_flags(Command command, server::ServerLimits& limits);

}  // namespace godwit::cli
