#include "server/core/log.hpp"

#include <atomic>
#include <cmath>

#include <fmt/format.h>
#include <spdlog/cfg/env.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "base/system.hpp"
#include "server/core/json_text.hpp"
#include "server/http/router.hpp"

namespace godwit::server {
namespace {

constexpr const char* kAccessLogger = "access";
std::atomic<bool> logs_json = false;

/// Writes a line's last members. The access log's lines come as members already.
class JsonMembers final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    const std::string_view text(line.payload.data(), line.payload.size());
    const std::string members = line.logger_name == kAccessLogger
                                    ? std::string(text)
                                    : R"("message":)" + JsonText(text).text();
    out.append(members.data(), members.data() + members.size());
  }

  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonMembers>();
  }
};

/// No value has a space or needs an escape, since none is the client's text.
std::string access_line(const http::AccessRecord& record) {
  const bool json = logs_json;
  std::string line = json ? R"("message":"request")" : "request";
  const auto add_text = [&](const char* name, std::string_view value) {
    line += json ? fmt::format(R"(,"{}":"{}")", name, value) : fmt::format(" {}={}", name, value);
  };
  const auto add_number = [&](const char* name, double value) {
    line += json ? fmt::format(R"(,"{}":)", name) : fmt::format(" {}=", name);
    line +=
        value == std::floor(value) ? fmt::format("{:.0f}", value) : fmt::format("{:.4f}", value);
  };
  add_text("id", record.id);
  if (record.route != nullptr || record.preflight)
    add_text("method", record.preflight ? "OPTIONS" : record.route->method);
  add_text("route", record.route != nullptr ? record.route->path : "other");
  add_number("status", record.status);
  if (!record.error.empty()) add_text("error", record.error);
  add_number("seconds", record.seconds);
  for (const auto& [name, value] : record.figures) add_number(name, value);
  return line;
}

}  // namespace

void start_log(const LogSettings& settings) {
  const auto colour = settings.json ? spdlog::color_mode::never : spdlog::color_mode::automatic;
  spdlog::drop_all();
  spdlog::set_default_logger(spdlog::stderr_color_mt("godwit", colour));
  spdlog::stderr_color_mt(kAccessLogger, colour);
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<JsonMembers>('*').set_pattern(
      settings.json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%*})"
                    : "[%Y-%m-%d %H:%M:%S.%e] [%^%l%$] %v");
  spdlog::set_formatter(std::move(formatter));
  logs_json = settings.json;
  spdlog::cfg::load_env_levels();
  if (!settings.level.empty()) spdlog::set_level(spdlog::level::from_str(settings.level));
}

void log_access(const http::AccessRecord& record) {
  // The page and load balancers poll these every second.
  const bool routine = record.route != nullptr && record.status == 200 &&
                       (record.route->quick || record.route->path == "/server_info" ||
                        record.route->path == "/default_sampling");
  const spdlog::level::level_enum level = routine ? spdlog::level::debug : spdlog::level::info;
  const std::shared_ptr<spdlog::logger> logger = spdlog::get(kAccessLogger);
  if (!logger || !logger->should_log(level)) return;

  static std::atomic<std::uint64_t> dropped = 0;
  if (!takes_output_now(StandardStream::Error)) {
    ++dropped;
    return;
  }
  if (const std::uint64_t count = dropped.exchange(0); count > 0)
    spdlog::warn("The log's reader was behind, so {} requests were not logged.", count);
  logger->log(level, "{}", access_line(record));
}

}  // namespace godwit::server
