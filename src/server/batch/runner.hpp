#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "server/batch/input.hpp"

namespace godwit::server::batch {

struct Finished {
  std::size_t entry = 0;
  std::int64_t line = 0;
  std::string record;                  ///< A line of the output, with its ending.
  std::optional<std::string> failure;  ///< The cause, if there is no answer.
};

/// Runs these entries, keeping the engine's batch full, and reports each on the calling thread when
/// it ends. Only a few batches of requests are in memory at once. If `report` throws, the rest are
/// abandoned.
void run(const CallContext& context, const std::string& setup, const Input& input,
         std::span<const std::size_t> entries, const std::function<void(Finished)>& report);

}  // namespace godwit::server::batch
