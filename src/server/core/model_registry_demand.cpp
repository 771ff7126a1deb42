// ModelRegistry: loading models for the requests that wait, and making room for them.

#include <algorithm>
#include <chrono>
#include <utility>

#include <spdlog/spdlog.h>

#include "api/model_parts.hpp"
#include "base/quote.hpp"
#include "server/core/model_loader.hpp"
#include "server/core/model_registry.hpp"

namespace godwit::server {
namespace {

/// How long a load waits for a model to fall idle by itself.
constexpr std::chrono::seconds kTurnOfBusyModel(5);
/// How long it then holds back one model's new requests, if there are others to try.
constexpr std::chrono::seconds kTurnOfYieldingModel(30);

/// The cause names files of this machine, which clients are not shown.
http::Refusal refusal_of_load(const std::string& id, const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const http::Refusal*>(&error)) return *refusal;
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool is_short = ours != nullptr && ours->code() == ErrorCode::OutOfMemory;
  return {503,
          fmt::format("the model {} {}. The server's log says why.", quote(id),
                      is_short ? "does not fit in memory" : "failed to load"),
          "model", "model_load_failed"};
}

}  // namespace

void ModelRegistry::await(const std::string& id, Waiter waiter) {
  const std::lock_guard lock(mutex_);
  std::vector<Waiter>& waiters = entries_[id].waiters;
  if (waiters.empty()) enqueue([this, id] { load_for_waiters(id); }, {});
  std::erase_if(waiters, [](const Waiter& other) { return !other.is_waiting(); });
  waiters.push_back(std::move(waiter));
}

void ModelRegistry::load_for_waiters(const std::string& id) {
  std::exception_ptr failure;
  try {
    naming_a_shortage([&] { load_on_demand(id); });
  } catch (const std::exception& error) {
    spdlog::error("Cannot load the model {}: {}", id, error.what());
    failure = std::make_exception_ptr(refusal_of_load(id, error));
  }
  wake_waiters(id, failure);
}

void ModelRegistry::wake_waiters(const std::string& id, const std::exception_ptr& failure) {
  std::unique_lock lock(mutex_);
  const std::vector<Waiter> waiters = std::exchange(entries_[id].waiters, {});
  const std::shared_ptr<ServedModel> model = served(id);
  lock.unlock();
  for (const Waiter& waiter : waiters) waiter.wake(model, failure);
}

void ModelRegistry::load_on_demand(const std::string& id) {
  const auto is_wanted = [&] {
    return std::ranges::any_of(entries_[id].waiters,
                               [](const Waiter& one) { return one.is_waiting(); });
  };
  const Offer offer = catalog_.find(id);
  if (const std::lock_guard lock(mutex_);
      !offer || served(id) || is_out_of_service(id) || !is_wanted())
    return;
  if (needs_download(offer->settings)) {
    throw http::Refusal(503,
                        fmt::format("the model {} has not been downloaded yet, and a request "
                                    "starts no download.",
                                    quote(id)),
                        "model", "model_not_downloaded");
  }
  ModelSettings settings = offer->settings;
  settings.id = id;
  const auto keep_states = [&](ModelBundle& bundle) {
    const std::string weights = bundle.replicas.front().parts().fingerprint.digest();
    const std::lock_guard lock(mutex_);
    if (entries_[id].weights == weights) bundle.states = entries_[id].states;
  };
  if (const std::shared_ptr<ServedModel> model = load_with_room(settings, is_wanted, keep_states)) {
    publish(model, id == catalog_.default_model()->id);
    log_serving(*model);
  }
}

ModelBundle ModelRegistry::read(const ModelSettings& settings) {
  ModelBundle bundle =
      load_bundle(settings, settings_.limits.states,
                  [this](std::uint64_t, std::uint64_t) { thread_.check_running(); });
  const std::lock_guard lock(mutex_);
  ++past_.loads;
  return bundle;
}

std::shared_ptr<ServedModel> ModelRegistry::load_with_room(
    const ModelSettings& settings, const Patience& waits,
    const std::function<void(ModelBundle&)>& adjust) {
  const auto count = [this] {
    const std::lock_guard lock(mutex_);
    return loaded_count();
  };
  if (count() >= most_loaded_) check_files(settings);  // So that a bad file evicts nothing.
  while (count() >= most_loaded_) {
    if (!evict([](const ServedModel&) { return true; }, waits)) return nullptr;
  }
  for (std::shared_ptr<ServedModel> model;;) {
    try {
      naming_a_shortage([&] {
        ModelBundle bundle = read(settings);
        if (adjust) adjust(bundle);
        // An idle model's weights are of more use as this one's batch.
        while (!has_room_for_batch(bundle, kSmallBatch) && count() > 0 &&
               evict(competes_for_memory(settings), [] { return false; })) {
        }
        model = std::make_shared<ServedModel>(bundle, settings.engine);
      });
      return model;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
      if (count() > 0 && evict(competes_for_memory(settings), [] { return false; })) continue;
      if (free_drained() && !thread_.stopping()) {
        drain();
      } else if (count() == 0 || !evict(competes_for_memory(settings), waits)) {
        throw;
      }
    }
  }
}

bool ModelRegistry::evict(const std::function<bool(const ServedModel&)>& may_go,
                          const Patience& waits) {
  auto turn_ends = std::chrono::steady_clock::now() + kTurnOfBusyModel;
  const auto rank = [](const Entry* entry) {
    return std::pair(entry->served.use_count() > 1, entry->served->last_used());
  };
  std::string evicted;
  std::unique_lock lock(mutex_);
  for (;;) {
    std::vector<Entry*> candidates;
    for (auto& [id, entry] : entries_) {
      if (entry.served && may_go(*entry.served)) candidates.push_back(&entry);
    }
    if (candidates.empty()) break;
    Entry* first = std::ranges::min(candidates, {}, rank);
    if (first->served.use_count() == 1) {
      evicted = first->served->model().name();
      retire(*first);
      ++past_.evictions;
      break;
    }
    if (thread_.stopping() || !waits()) break;
    std::string reopened;
    if (std::chrono::steady_clock::now() > turn_ends) {
      // One long request may hold the model that has been yielding, so another gets its turn.
      turn_ends += kTurnOfYieldingModel;
      std::erase_if(candidates,
                    [&](const Entry* one) { return one->served->model().name() == yielding_; });
      if (!candidates.empty())
        reopened = std::exchange(yielding_,
                                 std::ranges::min(candidates, {}, rank)->served->model().name());
    }
    lock.unlock();
    if (!reopened.empty()) wake_waiters(reopened, nullptr);
    std::this_thread::sleep_for(TaskThread::kPollTime);
    lock.lock();
  }
  yielding_.clear();
  lock.unlock();
  if (evicted.empty()) return false;
  spdlog::info("Unloading {}, which is idle, to make room.", evicted);
  free_drained();
  return true;
}

}  // namespace godwit::server
