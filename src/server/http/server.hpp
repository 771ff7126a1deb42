#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/http/network.hpp"
#include "server/http/origins.hpp"
#include "server/http/router.hpp"

namespace godwit::http {

struct ConnectionLimits {
  static constexpr int kHeaderBytes = 32 << 10;
  static constexpr int kWaitingTasks = 4096;  ///< The length of the queue for worker threads.
  /// The bodies held at one time may take this many times `body_bytes`.
  static constexpr int kBodiesHeld = 4;
  /// This many connections beyond `connections` get a refusal, or an answer from a quick route. Any
  /// more are closed at once.
  static constexpr int kSurplusConnections = 256;

  std::uint64_t body_bytes = 256 << 20;  ///< Enough for the largest model's state as JSON.
  int connections = 4096;
  /// The time allowed for a request's head, for each 64 KiB of its body, and for a client to read
  /// more.
  double idle_seconds = 60;
  double drain_seconds = 30;  ///< After this, a shutdown cuts off running requests.
};

struct ServerOptions {
  std::string ip = "127.0.0.1";
  int port = 0;  ///< 0 takes a free one.
  std::optional<TlsFiles> tls;
  ConnectionLimits limits;
  OriginRules allowed;  ///< Unless `ip` is loopback's, every host is allowed.
  /// Called as each response begins; it must not block. `route` is null if none matched, and
  /// `refusal` is null unless the response is an error.
  std::function<void(const Route* route, int status, const Refusal* refusal)> observe;
  /// Called as each response ends, or its client leaves; it must not block.
  std::function<void(const AccessRecord&)> log;
};

/// HTTP/1.1 on a few threads, however many connections there are.
class Server {
 public:
  /// Listens and serves. Throws if the address or the TLS files cannot be used.
  Server(Router router, ServerOptions options);
  /// Cuts off what is running, and waits for the workers.
  ~Server();

  [[nodiscard]] std::string url() const;

  /// Stops listening, and waits until running requests are answered or their time is up. Those
  /// that are left then get an error. Returns how many they were.
  int drain();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit::http
