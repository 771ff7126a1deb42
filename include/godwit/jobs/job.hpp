#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "godwit/jobs/handle.hpp"
#include "godwit/jobs/handler.hpp"

namespace godwit::jobs {

/// A job that has not started. It can be kept, and started once. If run() or spawn() throws Busy,
/// the job is unchanged and can be started later.
template <class M, class I, class O, class S, bool kComplete = !detail::RequiredState<S>>
class [[nodiscard]] Job {
 public:
  Job(std::shared_ptr<detail::WorkerPool> pool, std::unique_ptr<detail::Work> call,
      CancelToken cancel = {})
      : pool_(std::move(pool)), call_(std::move(call)), cancel_(std::move(cancel)) {}

  Job with_devices(Devices devices) && {
    call().devices = std::move(devices);
    return std::move(*this);
  }

  template <class Declared = detail::Parameter<S>>
  Job<M, I, O, S, true> with_state(typename Declared::Value state) && {
    call().state.emplace(State<typename Declared::Value>{std::move(state)});
    return {std::move(pool_), std::move(call_), std::move(cancel_)};
  }

  /// The token comes from the caller's std::stop_source, which may serve many jobs.
  Job with_cancel(CancelToken cancel) && {
    cancel_ = std::move(cancel);
    return std::move(*this);
  }

  /// Runs the handler on this thread, and collects its items.
  Finished<std::vector<O>> run()
    requires kComplete
  {
    return run(CollectItems<O>());
  }

  /// Runs the handler and the listener on this thread.
  template <class Listener>
    requires kComplete
  Finished<detail::ResultOf<Listener>> run(Listener listener) {
    return listen(detail::Place::ThisThread, std::move(listener)).result();
  }

  /// Queues the job for the workers.
  Stream<O> spawn()
    requires kComplete
  {
    return Stream<O>(detail::launch(pool_, detail::Place::Pool, call_, nullptr, cancel_));
  }

  /// The listener runs on the thread that emits, so a slow listener occupies a worker.
  template <class Listener>
    requires kComplete
  Listening<detail::ResultOf<Listener>> spawn(Listener listener) {
    return listen(detail::Place::Pool, std::move(listener));
  }

 private:
  detail::BoundHandler<M, I, O, S>& call() {
    return static_cast<detail::BoundHandler<M, I, O, S>&>(*call_);
  }

  template <class Listener>
  Listening<detail::ResultOf<Listener>> listen(detail::Place place, Listener listener) {
    const auto receiver = std::make_shared<detail::Adapter<O, Listener>>(std::move(listener));
    return {detail::launch(pool_, place, call_, receiver, cancel_), receiver};
  }

  std::shared_ptr<detail::WorkerPool> pool_;
  std::unique_ptr<detail::Work> call_;
  CancelToken cancel_;
};

}  // namespace godwit::jobs
