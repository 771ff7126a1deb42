#pragma once

#include <memory>
#include <string>

#include "godwit/engine.hpp"

namespace godwit::server {

struct RegistryStats;

/// The Prometheus metrics at /metrics. Thread-safe. Times are in seconds.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void count_response(const std::string& route, int status);
  void count_outcome(const Outcome& outcome);
  void count_hang_up();
  void observe_ttft(double seconds);  ///< Time to first token.
  void observe_inter_token_latency(double seconds);

  /// In Prometheus's text format.
  [[nodiscard]] std::string report(const RegistryStats& models, std::uint64_t queue_bytes) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit::server
