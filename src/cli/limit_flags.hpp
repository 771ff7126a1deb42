#pragma once

#include "cli/arguments.hpp"
#include "server/core/limits.hpp"

namespace godwit::cli {

enum class LimitsFor { Server, Batch };

void add_limit_flags(Command command, server::ServerLimits& limits, LimitsFor use);

}  // namespace godwit::cli
