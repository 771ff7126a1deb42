#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/core/model_catalog.hpp"
#include "server/core/served_model.hpp"
#include "server/core/task_thread.hpp"
#include "server/http/message.hpp"

namespace godwit::server {

/// A request names a model that is on offer, but has to wait for it. See ModelRegistry::await().
struct NotLoaded : http::Refusal {
  explicit NotLoaded(std::string model)
      : Refusal(503, "the model is not loaded. Try again shortly."), id(std::move(model)) {}

  std::string id;
};

struct RegistryStats {
  EngineStats engines;  ///< The counters include those of models that have been unloaded.
  bool ready = false;
  int loaded = 0;
  std::int64_t loads = 0, evictions = 0;
};

/// Keeps the models in memory that requests need. A model is in use while anyone holds a pointer to
/// it. Loads and unloads run in order on the registry's own thread.
class ModelRegistry {
 public:
  /// Called on the registry's thread, with null for success. It must not throw.
  using Done = std::function<void(std::exception_ptr)>;

  struct Waiter {
    /// A load that nobody wants any more is not begun.
    std::function<bool()> is_waiting;
    /// As a Done. Holding the model, which may be null, keeps it loaded until find() has been
    /// called again.
    std::function<void(std::shared_ptr<ServedModel>, std::exception_ptr)> wake;
  };

  struct Found {
    std::shared_ptr<ServedModel> served;
    ModelChoice choice;
  };
  enum class IfUnknown { Refuse, TakeDefault };

  /// `settings` must outlive the registry. Destroying it abandons a load in progress, and drops the
  /// queued ones without calling back.
  explicit ModelRegistry(const Settings& settings);

  [[nodiscard]] ModelCatalog& catalog() { return catalog_; }

  /// What a request's `model` means, or the default model for an empty name. Throws a Refusal with
  /// 404 for an unknown name, and as check_ready() does.
  [[nodiscard]] ModelChoice resolve(std::string_view name,
                                    IfUnknown if_unknown = IfUnknown::Refuse);
  /// The same, for a model that is to be used. Throws NotLoaded too.
  ///
  /// Hold the pointer only until the request's generations end: a load may be waiting for it.
  [[nodiscard]] Found find(std::string_view name = {}, IfUnknown if_unknown = IfUnknown::Refuse);
  /// Throws as find() does if the model's file has not been read.
  void require_info(const OfferedModel& model);
  /// Loads a model, in the place of idle ones if need be, and then wakes the waiter.
  void await(const std::string& id, Waiter waiter);

  /// Null while that model, or the default one, is not loaded. Neither counts as a use.
  [[nodiscard]] std::shared_ptr<ServedModel> peek(const std::string& id) const;
  [[nodiscard]] std::shared_ptr<ServedModel> peek() const;
  /// A model's named states, which outlast its eviction. Null until it has been loaded.
  [[nodiscard]] std::shared_ptr<StateRegistry> states_of(const std::string& id) const;
  /// Throws Busy, with the reason, if the default model is out of service and no other is loaded.
  void check_ready() const;
  [[nodiscard]] RegistryStats stats() const;

  /// Replaces the default model. The old one serves until the new one is ready, and stays if the
  /// load fails. There is a gap in service only if the two do not fit in memory together. `done` is
  /// called after the last request on the old model has ended.
  void load(ModelSettings settings, Done done = {});
  /// Unloads every model. The default one stays out of service until the next load().
  void unload(Done done = {});

 private:
  static constexpr const char* kLoading = "the model is still loading. Try again shortly.";
  static constexpr int kSmallBatch = 16;

  struct Entry {
    std::shared_ptr<ServedModel> served;
    std::shared_ptr<StateRegistry> states;
    std::string weights;  ///< The fingerprint's digest of the model that `states` belong to.
    std::vector<Waiter> waiters;
  };
  struct Deferred {
    std::vector<std::weak_ptr<ServedModel>> retired;
    std::function<void()> task;
  };
  /// Whether a load should go on waiting for room. It is called with the lock held.
  using Patience = std::function<bool()>;

  // The caller holds the lock.
  [[nodiscard]] std::shared_ptr<ServedModel> served(const std::string& id) const;
  [[nodiscard]] int loaded_count() const;
  [[nodiscard]] bool is_out_of_service(const std::string& id) const;
  void retire(Entry& entry);

  // These run on the registry's thread.
  void enqueue(std::function<void()> change, Done done);
  void load_for_waiters(const std::string& id);
  void wake_waiters(const std::string& id, const std::exception_ptr& failure);
  void load_on_demand(const std::string& id);
  [[nodiscard]] ModelBundle read(const ModelSettings& settings);
  /// Evicts other models until this one fits. Returns null if it ran out of patience.
  std::shared_ptr<ServedModel> load_with_room(const ModelSettings& settings, const Patience& waits,
                                              const std::function<void(ModelBundle&)>& adjust = {});
  /// Unloads the least recently used idle model that may go. Returns whether there was one.
  bool evict(const std::function<bool(const ServedModel&)>& may_go, const Patience& waits);

  void change_default(const ModelSettings& settings);
  /// Loads the new default model while the old one serves. Returns the error if memory ran out.
  std::optional<Error> try_beside(const ModelSettings& settings);
  void serve_default(std::shared_ptr<ServedModel> next);
  /// A model that it replaces is retired, and takes no new requests.
  void publish(std::shared_ptr<ServedModel> next, bool as_default);
  static void log_serving(const ServedModel& served);

  /// Runs the task once the models that are retired by now have been freed. Loads go on meanwhile.
  void after_drain(std::function<void()> task);
  /// Frees models and runs those tasks. Returns whether any are left.
  bool poll();
  /// Returns once the last request of every retired model has ended.
  void drain();
  /// Frees retired models that have no requests left, and returns whether any remain. Destroying an
  /// engine is slow, so it happens here and not on a thread that serves requests.
  bool free_drained();

  const Settings& settings_;
  const int most_loaded_;
  ModelCatalog catalog_;

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;  ///< By id.
  std::vector<std::shared_ptr<ServedModel>> retired_;
  /// Why the default model is out of service. Empty if it is loaded, or may be on demand.
  std::string absence_;
  /// A model that a load has long been waiting to evict. New requests for it queue behind that
  /// load.
  std::string yielding_;
  RegistryStats past_;  ///< Its `engines` are those that have been freed.

  // The registry's thread alone uses these.
  std::vector<Deferred> deferred_;
  bool has_started_ = false;

  TaskThread thread_;
};

}  // namespace godwit::server
