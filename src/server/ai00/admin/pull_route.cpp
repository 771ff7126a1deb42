// /admin/models/pull: downloads a model, and streams the progress.

#include <atomic>
#include <chrono>

#include "base/error.hpp"
#include "hub/names.hpp"
#include "server/ai00/admin/routes.hpp"
#include "server/core/streaming.hpp"

namespace godwit::server::ai00 {
namespace {

/// Sends a download's progress no faster than the client reads it, and stops it if the client goes.
class DownloadStream : public std::enable_shared_from_this<DownloadStream> {
 public:
  explicit DownloadStream(http::ExchangePtr exchange) : exchange_(std::move(exchange)) {}

  void start() {
    exchange_->on_hang_up([self = shared_from_this()] { self->abandoned_ = true; });
  }

  void show(std::uint64_t bytes, std::uint64_t total) {
    constexpr std::chrono::milliseconds kInterval(200);
    if (abandoned_) fail(ErrorCode::Busy, "the client has gone. Ask again to resume the download.");
    const auto now = std::chrono::steady_clock::now();
    if ((now - shown_ < kInterval && bytes < total) || writing_.exchange(true)) return;
    shown_ = now;
    std::string out;
    append_event(
        object({{"object", "download.progress"}, {"bytes", bytes}, {"total_bytes", total}}).text(),
        out);
    exchange_->write(std::move(out), [self = shared_from_this()] { self->writing_ = false; });
  }

  void finish(const Offer& model, const std::exception_ptr& failure) {
    std::string out;
    try {
      if (failure) std::rethrow_exception(failure);
      append_event(object({{"object", "model"}, {"id", model->id}}).text(), out);
    } catch (const std::exception& error) {
      append_event(object({{"error", object({{"message", error.what()}})}}).text(), out);
    }
    append_event("[DONE]", out);
    exchange_->end(std::move(out));
  }

 private:
  const http::ExchangePtr exchange_;
  std::atomic<bool> abandoned_ = false, writing_ = false;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace

void add_pull_route(http::Router& router, Services& services) {
  const auto pull = [&services](const http::ExchangePtr& exchange) {
    const Document body = parse_body(exchange->request(), services.settings.limits);
    const Field name = body.root()["model"];
    if (!is_hub_name(name.string()))
      name.expected("a name that `godwit models` lists, or hf:OWNER/REPO[/FILE]");
    const auto stream = std::make_shared<DownloadStream>(exchange);
    stream->start();
    services.downloads.pull(name.string(), std::bind_front(&DownloadStream::show, stream),
                            std::bind_front(&DownloadStream::finish, stream));
  };
  router.add(admin_route(services, "POST", "/admin/models/pull", pull));
}

}  // namespace godwit::server::ai00
