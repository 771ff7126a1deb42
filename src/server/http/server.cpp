#include "server/http/server.hpp"

#include <algorithm>
#include <deque>
#include <future>

#include "base/system.hpp"
#include "base/url.hpp"
#include "server/http/connection.hpp"

namespace godwit::http {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeForLastWords = 1s;

/// A loop and its connections.
struct Lane {
  std::shared_ptr<Loop> loop = std::make_shared<Loop>();
  Connection::Set connections;
  Timer sweeper{*loop};

  /// The action may close the connection.
  void each(const std::function<void(Connection&)>& action) const {
    for (const auto& connection : std::vector(connections.begin(), connections.end()))
      action(*connection);
  }

  /// One timer for all deadlines is cheaper than resetting a connection's timer at every token.
  void sweep() {
    each([now = Clock::now()](Connection& connection) { connection.check_deadlines(now); });
    sweeper.start(250ms, [this] { sweep(); });
  }
};

}  // namespace

struct Server::Parts {
  Parts(Router router, ServerOptions options)
      : site{std::move(router), std::move(options)},
        lanes(std::clamp(usable_cpu_count() / 4, 1, 4)),
        listener(door, site.options.ip, site.options.port, site.options.tls) {
    const std::optional<Url> url = parse_url(listener.url());
    site.options.allowed.on_loopback = url && is_loopback_host(url->host);
    site.workers.emplace(std::clamp(usable_cpu_count() / 2, 4, 8), ConnectionLimits::kWaitingTasks);
    for (Lane& lane : lanes) lane.loop->post([&lane] { lane.sweep(); });
    door.post([this] { accept(); });
  }

  ~Parts() {
    door.finish([this] { stop_listening(); });
    for (Lane& lane : lanes) {
      lane.loop->finish([&lane] {
        lane.sweeper.cancel();
        lane.each(&Connection::close);
      });
    }
    site.workers.reset();
  }

  void accept() {
    Lane& lane = lanes[accepted++ % lanes.size()];
    listener.accept(*lane.loop, [this, &lane](std::unique_ptr<Socket> socket) {
      // Most likely there is no descriptor left, and trying again at once would spin.
      if (!socket) return retry.start(50ms, [this] { accept(); });
      hand_over(std::move(socket), lane);
      accept();
    });
  }

  void hand_over(std::unique_ptr<Socket> socket, Lane& lane) {
    const std::lock_guard lock(site.mutex);
    const int over = site.connections - site.options.limits.connections;
    if (over >= ConnectionLimits::kSurplusConnections) return;
    ++site.connections;
    const auto connection = std::make_shared<Connection>(site, lane.loop, lane.connections,
                                                         std::move(socket), over >= 0);
    lane.loop->post([connection] { connection->start(); });
  }

  void stop_listening() {
    listener.close();
    retry.cancel();
  }

  Site site;
  std::deque<Lane> lanes;
  Loop door;
  Timer retry{door};
  Listener listener;
  std::size_t accepted = 0;
};

Server::Server(Router router, ServerOptions options)
    : parts_(std::make_unique<Parts>(std::move(router), std::move(options))) {}

Server::~Server() = default;

std::string Server::url() const { return parts_->listener.url(); }

int Server::drain() {
  Site& site = parts_->site;
  site.draining = true;
  parts_->door.post([this] { parts_->stop_listening(); });
  for (Lane& lane : parts_->lanes) lane.loop->post([&lane] { lane.each(&Connection::drain); });
  const auto all_close_within = [&](std::chrono::duration<double> time) {
    std::unique_lock lock(site.mutex);
    return site.closed.wait_for(lock, time, [&] { return site.connections == 0; });
  };
  if (all_close_within(std::chrono::duration<double>(site.options.limits.drain_seconds))) return 0;

  int unfinished = 0;
  for (Lane& lane : parts_->lanes) {
    const auto done = std::make_shared<std::promise<void>>();
    lane.loop->post([&lane, &unfinished, done] {
      lane.each([&](Connection& connection) { unfinished += connection.cut_off() ? 1 : 0; });
      done->set_value();
    });
    done->get_future().wait();
  }
  all_close_within(kTimeForLastWords);
  return unfinished;
}

}  // namespace godwit::http
