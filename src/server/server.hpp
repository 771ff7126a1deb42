#pragma once

#include <memory>
#include <string>

#include "server/core/model_registry.hpp"
#include "server/core/settings.hpp"

namespace godwit::server {

/// The HTTP server: every dialect on one core.
class Server {
 public:
  /// Starts listening, or throws. The default model then loads in the background, and `loaded` is
  /// called with the result.
  explicit Server(Settings settings, const ModelRegistry::Done& loaded = {});
  /// Cuts off whatever still runs.
  ~Server();

  /// As in "http://127.0.0.1:65530".
  [[nodiscard]] std::string url() const;

  /// Stops listening, and waits until running requests are answered or their time is up. Returns
  /// how many had to be cut off.
  int drain();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit::server
