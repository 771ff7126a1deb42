#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/http/network.hpp"
#include "server/http/router.hpp"

namespace godwit::http {

struct ConnectionLimits {
  static constexpr int kHeaderBytes = 32 << 10;
  static constexpr int kWaitingTasks = 4096;  ///< For the workers.
  /// The bodies held at one time may take this many times `body_bytes`.
  static constexpr int kBodiesHeld = 4;
  /// So many beyond `connections` are told so, or served by a quick route. Any more are closed.
  static constexpr int kSurplusConnections = 256;

  std::uint64_t body_bytes = 256 << 20;  ///< Enough for the largest model's state as JSON.
  int connections = 4096;
  /// For a request's head to arrive, for each 64 KiB of its body, and for a reader to take more.
  double idle_seconds = 60;
  double drain_seconds = 30;  ///< After which a shutdown cuts off what is still running.
};

struct ServerOptions {
  std::string ip = "127.0.0.1";
  int port = 0;  ///< 0 takes a free one.
  std::optional<TlsFiles> tls;
  ConnectionLimits limits;
  /// Told of each response as it begins. The route is null if none matched, and the error unless
  /// the response is a refusal. It must not wait.
  std::function<void(const Route* route, int status, const Refusal* refusal)> observe;
};

/// HTTP/1.1 on a few threads, however many connections there are.
class Server {
 public:
  /// Listens and serves. Throws if the address or the TLS files cannot be used.
  Server(Router router, ServerOptions options);
  /// Cuts off what is running, and waits for the workers.
  ~Server();

  [[nodiscard]] std::string url() const;

  /// Stops listening, and waits until running requests are answered or their time is up.
  void drain();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit::http
