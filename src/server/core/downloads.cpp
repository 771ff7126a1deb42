#include "server/core/downloads.hpp"

#include <spdlog/spdlog.h>

#include "hub/hub.hpp"
#include "server/core/model_loader.hpp"
#include "server/http/message.hpp"

namespace godwit::server {

void Downloads::fetch(ModelSettings settings, std::function<void()> then) {
  thread_.add([this, settings = std::move(settings), then = std::move(then)] {
    try {
      if (needs_download(settings)) spdlog::info("Downloading {}.", settings.name);
      check_files(settings, [this](std::uint64_t, std::uint64_t) { thread_.check_running(); });
      catalog_.refresh();
    } catch (const std::exception& error) {
      spdlog::warn("Requests for {} will fail: {}", settings.name, error.what());
    }
    if (!thread_.stopping()) then();
  });
}

void Downloads::pull(std::string name, Progress progress, Done done) {
  thread_.add(
      [this, name = std::move(name), progress = std::move(progress), done = std::move(done)] {
        Offer offer;
        try {
          HubConfig config = HubConfig::from_environment();
          config.notify = [](const std::string& text) { spdlog::info(text); };
          Hub(std::move(config)).pull(name, [&](std::uint64_t bytes, std::uint64_t total) {
            thread_.check_running();
            progress(bytes, total);
          });
          check_files(another_model(ModelSettings(), name));
          offer = catalog_.add_download(name);
          spdlog::info("Offering {}.", offer->id);
          database_.write([&](const Database::Transaction& records) {
            records.run("INSERT OR IGNORE INTO downloads VALUES (?)", {name});
          });
        } catch (const std::exception& error) {
          if (!offer) return done(nullptr, std::current_exception());
          spdlog::warn("{} is offered only until the server stops: {}", offer->id, error.what());
        }
        done(offer, nullptr);
      });
}

void Downloads::offer_earlier() {
  std::vector<std::string> names;
  database_.read("SELECT name FROM downloads ORDER BY rowid", {},
                 [&](const Database::Row& row) { names.push_back(row.text(0)); });
  for (const std::string& name : names) {
    try {
      if (!needs_download(name)) catalog_.add_download(name);
    } catch (const Error& error) {
      spdlog::warn("{} is not offered: {}", name, error.what());
    }
  }
}

}  // namespace godwit::server
