#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/core/served_model.hpp"
#include "server/core/settings.hpp"

namespace godwit::server {

/// The models that requests can name; at present there is at most one. Loads and unloads run in
/// order on the registry's own thread.
class ModelRegistry {
 public:
  /// Called on the registry's thread, with null for success. It must not throw.
  using Done = std::function<void(std::exception_ptr)>;

  /// `settings` must outlive the registry. `log` receives the progress and failures of loads.
  explicit ModelRegistry(const Settings& settings);
  ModelRegistry(const ModelRegistry&) = delete;
  ModelRegistry& operator=(const ModelRegistry&) = delete;
  /// Abandons a load in progress. Queued changes are dropped without calling their `done`.
  ~ModelRegistry();

  /// The model with this name or alias, or the default model for an empty name. Throws Busy, with
  /// the reason, while no model is loaded, and a Refusal with 404 for an unknown name.
  ///
  /// Hold the pointer only until the request's generations end: a model swap waits for it.
  [[nodiscard]] std::shared_ptr<ServedModel> find(std::string_view name = {}) const;
  /// The default model, or null while none is loaded.
  [[nodiscard]] std::shared_ptr<ServedModel> peek() const;

  /// The old model serves until the new one is ready, and stays if the load fails. There is a gap
  /// in service only if the two do not fit in memory together. `done` is called after the last
  /// request on the old model has ended.
  void load(ModelSettings settings, Done done = {});
  void unload(Done done = {});

 private:
  void enqueue(std::function<void()> change, Done done);
  void work();

  [[nodiscard]] ModelBundle read(const ModelSettings& settings);
  void change_to(const ModelSettings& settings);
  /// Loads the new model while the old one serves. Returns the error if memory ran out.
  std::optional<Error> try_beside(const ModelSettings& settings);
  void try_resizing(const EngineOptions& engine);
  void serve(const ModelBundle& loaded, const EngineOptions& engine);
  /// Serves `next`. The model that it replaces is retired, and takes no new requests.
  void publish(std::shared_ptr<ServedModel> next);
  /// Returns once the last request of every retired model has ended.
  void drain();
  /// Frees retired models that have no requests left. Destroying an engine is slow, so it happens
  /// here and not on a thread that serves requests.
  void free_drained();
  void explain_absence(std::string reason);

  const Settings& settings_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<ServedModel> served_;
  std::string absence_ = "no model is loaded";  ///< Why `served_` is null.
  std::deque<std::function<void()>> changes_;
  bool stopping_ = false;
  std::vector<std::shared_ptr<ServedModel>> retired_;  ///< Used only by the registry's thread.
  std::thread thread_;
};

}  // namespace godwit::server
