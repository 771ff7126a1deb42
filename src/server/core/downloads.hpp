#pragma once

#include <exception>

#include "base/progress.hpp"
#include "server/core/database.hpp"
#include "server/core/model_catalog.hpp"
#include "server/core/task_thread.hpp"

namespace godwit::server {

/// Downloads the models that the operator has configured or an administrator asks for, one at a
/// time and beside the registry's loads.
class Downloads {
 public:
  /// It gets the model or the failure, and must not throw.
  using Done = std::function<void(Offer, std::exception_ptr)>;

  Downloads(ModelCatalog& catalog, Database& database) : catalog_(catalog), database_(database) {}

  /// Fetches what a configured model lacks. A failure is logged, and `then` runs either way.
  void fetch(ModelSettings settings, std::function<void()> then = [] {});
  /// Downloads what the name means today, and offers it from then on. `progress` may throw to stop
  /// that.
  void pull(std::string name, Progress progress, Done done);
  /// Offers what was pulled before this start and is still in the download cache.
  void offer_earlier();

 private:
  ModelCatalog& catalog_;
  Database& database_;
  TaskThread thread_;
};

}  // namespace godwit::server
