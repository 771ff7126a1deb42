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

#include "godwit/engine.hpp"
#include "server/config.hpp"
#include "server/state_table.hpp"

namespace godwit::server {

class ModelOrigin;

/// A model in service. Any thread may call it.
class ServedModel {
 public:
  ServedModel(ModelSettings settings, std::shared_ptr<const ModelOrigin> origin, const Model& model,
              std::shared_ptr<StateTable> states, const EngineOptions& engine);

  [[nodiscard]] const ModelSettings& settings() const { return settings_; }
  /// Null for a model that was made in memory.
  [[nodiscard]] const std::shared_ptr<const ModelOrigin>& origin() const { return origin_; }
  [[nodiscard]] const Model& model() const { return engine_.model(); }
  [[nodiscard]] const std::shared_ptr<StateTable>& states() const { return states_; }
  [[nodiscard]] EngineStats stats() const { return engine_.stats(); }

  /// As Engine::submit(), with the default state and the ids of states().
  Generation submit(Request request);

 private:
  ModelSettings settings_;
  std::shared_ptr<const ModelOrigin> origin_;
  std::shared_ptr<StateTable> states_;
  Engine engine_;
};

/// Holds the served model, and changes it on a thread of its own, one change after another.
class ModelHost {
 public:
  /// Called on the host's thread, with null for success. It must not throw.
  using Done = std::function<void(std::exception_ptr)>;
  using Log = std::function<void(const std::string&)>;

  /// `log` gets every remark and failure of a load.
  ModelHost(const Limits& limits, Log log);
  ModelHost(const ModelHost&) = delete;
  ModelHost& operator=(const ModelHost&) = delete;
  /// Abandons a load in progress. Changes that have not begun are dropped, and never called back.
  ~ModelHost();

  /// A request keeps this pointer until its generations have ended, and no longer: a change of
  /// model waits for that. With no model, it throws Busy at once and says why there is none.
  [[nodiscard]] std::shared_ptr<ServedModel> current() const;
  /// The same, but null with no model.
  [[nodiscard]] std::shared_ptr<ServedModel> peek() const;

  /// The old model serves until the new one is ready, and goes on if the load fails. Only if the
  /// two do not fit in memory together is there a time with none. `done` follows the last request
  /// of the old model.
  void load(ModelSettings settings, Done done = {});
  void unload(Done done = {});

 private:
  void enqueue(std::function<void()> change, Done done);
  void work();

  struct Loaded;
  [[nodiscard]] Loaded read(const ModelSettings& settings);
  void change_to(const ModelSettings& settings);
  /// Returns the failure if memory ran out.
  std::optional<Error> try_beside(const ModelSettings& settings);
  void try_resizing(const EngineOptions& engine);
  void serve(const Loaded& loaded, const EngineOptions& engine);
  /// What `next` replaces is retired: it takes no new request.
  void publish(std::shared_ptr<ServedModel> next);
  /// Returns once the last request of every retired model has ended.
  void drain();
  /// Frees the retired models that have no request. Done here, an engine's slow end stays off the
  /// threads that serve requests.
  void free_drained();
  void explain_absence(std::string reason);

  Limits limits_;
  Log log_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<ServedModel> served_;
  std::string absence_ = "no model is loaded";  ///< Why `served_` is null.
  std::deque<std::function<void()>> changes_;
  bool stopping_ = false;
  std::vector<std::shared_ptr<ServedModel>> retired_;  ///< The host's thread alone uses these.
  std::thread thread_;
};

}  // namespace godwit::server
