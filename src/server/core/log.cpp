#include "server/core/log.hpp"

#include <atomic>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <spdlog/cfg/env.h>
#include <spdlog/details/log_msg_buffer.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "server/core/json_text.hpp"
#include "server/http/router.hpp"

namespace godwit::server {
namespace {

constexpr const char* kMainLogger = "godwit";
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

/// Writes on a thread of its own, since a full pipe, or a console in which text is selected, blocks
/// its writer. Unlike spdlog's asynchronous logger, it can be flushed, which keeps a line in order
/// with the program's other output.
class QueuedSink final : public spdlog::sinks::sink {
 public:
  explicit QueuedSink(spdlog::sink_ptr output) : output_(std::move(output)) {}

  ~QueuedSink() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    filled_.notify_one();
    writer_.join();
  }

  void log(const spdlog::details::log_msg& line) override {
    const std::lock_guard lock(mutex_);
    // The access log leaves room for the other lines.
    if (queue_.size() >= (line.logger_name == kAccessLogger ? kMostLines : 2 * kMostLines)) {
      ++dropped_;
      return;
    }
    queue_.emplace_back(line);
    filled_.notify_one();
  }

  /// Gives up soon, and then waits no more until the reader has caught up.
  void flush() override {
    std::unique_lock lock(mutex_);
    if (behind_) return;
    const std::uint64_t wanted = written_ + queue_.size();
    if (!advanced_.wait_for(lock, kPatience, [&] { return written_ >= wanted; })) behind_ = true;
  }

  // The output comes with its formatter.
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  static constexpr std::size_t kMostLines = 4096;
  static constexpr std::chrono::milliseconds kPatience{250};

  void write_lines() {
    std::unique_lock lock(mutex_);
    while (true) {
      filled_.wait(lock, [&] { return closing_ || !queue_.empty(); });
      if (queue_.empty()) return;
      const spdlog::details::log_msg& line = queue_.front();
      const std::uint64_t dropped = queue_.size() < kMostLines / 2 ? std::exchange(dropped_, 0) : 0;
      lock.unlock();
      const bool whole = write(line, dropped);
      lock.lock();
      if (!whole) dropped_ += dropped + 1;
      queue_.pop_front();
      ++written_;
      if (queue_.empty()) behind_ = false;
      advanced_.notify_all();
    }
  }

  bool write(const spdlog::details::log_msg& line, std::uint64_t dropped) try {
    output_->log(line);
    if (dropped == 0) return true;
    const std::string text =
        fmt::format("The log's reader was behind, so {} lines were not logged.", dropped);
    output_->log({kMainLogger, spdlog::level::warn, text});
    return true;
  } catch (const std::exception&) {
    return false;
  }

  spdlog::sink_ptr output_;
  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable advanced_;
  std::deque<spdlog::details::log_msg_buffer> queue_;  ///< The first is being written.
  std::uint64_t written_ = 0;
  std::uint64_t dropped_ = 0;
  bool behind_ = false;
  bool closing_ = false;
  std::thread writer_{[this] { write_lines(); }};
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
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<JsonMembers>('*').set_pattern(
      settings.json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%*})"
                    : "[%Y-%m-%d %H:%M:%S.%e] [%^%l%$] %v");
  const auto output = std::make_shared<spdlog::sinks::stderr_color_sink_st>(colour);
  output->set_formatter(std::move(formatter));
  const auto sink = std::make_shared<QueuedSink>(output);
  spdlog::drop_all();
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(kMainLogger, sink));
  spdlog::default_logger()->flush_on(spdlog::level::trace);
  spdlog::register_logger(std::make_shared<spdlog::logger>(kAccessLogger, sink));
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
  if (logger && logger->should_log(level)) logger->log(level, "{}", access_line(record));
}

}  // namespace godwit::server
