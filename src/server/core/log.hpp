#pragma once

#include <string>

#include "server/http/access_record.hpp"

namespace godwit::server {

struct LogSettings {
  std::string level;  ///< The lowest that is logged. If empty, SPDLOG_LEVEL's, or else info.
  bool json = false;  ///< Each line is a JSON object.
};

/// Sends spdlog's default logger and the access log to standard error. If its reader falls far
/// behind, lines are dropped, and a warning later counts them. It may be called again, before any
/// other thread logs.
void start_log(const LogSettings& settings);

/// Writes a line of the access log, if start_log() has been called.
void log_access(const http::AccessRecord& record);

}  // namespace godwit::server
