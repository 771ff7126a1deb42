#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "godwit/events.hpp"
#include "godwit/export.h"
#include "godwit/jobs/async.hpp"

// The internals of this folder's templates. Only Limits and Unfinished are meant for users.

namespace godwit::jobs {

struct Limits {
  int workers = 2;           ///< The threads that run spawned jobs and their listeners.
  int jobs = 4096;           ///< The most unfinished jobs. Starting another throws Busy.
  int buffered_items = 256;  ///< A job pauses while this many of its items are unread.
};

/// What becomes of unfinished jobs when the model is taken back.
enum class Unfinished { Cancel, Finish };

namespace detail {

using Item = std::shared_ptr<void>;

/// A started job, as its handler and its handle see it. Thread-safe.
class Control {
 public:
  virtual ~Control() = default;

  [[nodiscard]] virtual std::uint64_t id() const = 0;
  [[nodiscard]] virtual std::stop_token token() const = 0;
  virtual void cancel() = 0;
  virtual void wake() = 0;
  virtual bool emit(Item item) = 0;
  /// Null at the end.
  virtual Item next() = 0;
  /// Null if the time ran out.
  virtual const Outcome* join(std::optional<std::chrono::duration<double>> timeout) = 0;
  /// Called when the handle is destroyed.
  virtual void abandon() = 0;
};

/// A handler with its arguments. It lives until the handler has ended.
class Work {
 public:
  virtual ~Work() = default;

  /// Runs a blocking handler, or returns the coroutine of an asynchronous one.
  virtual Async start(const std::shared_ptr<Control>& job, Outcome& outcome) = 0;
};

/// A type-erased listener. It is never called concurrently.
class Receiver {
 public:
  virtual ~Receiver() = default;

  virtual void receive(const Item& item) = 0;
  virtual void finish(const Outcome& outcome) = 0;
};

class WorkerPool;

enum class Place { Pool, ThisThread };

/// Without a receiver, items are buffered. If this throws, `work` is left as it was.
GODWIT_API std::shared_ptr<Control> launch(const std::shared_ptr<WorkerPool>& pool, Place place,
                                           std::unique_ptr<Work>& work,
                                           std::shared_ptr<Receiver> receiver,
                                           const std::stop_token& cancel);

GODWIT_API std::shared_ptr<WorkerPool> open_pool(const Limits& limits);
/// Refuses new jobs, and returns once the others have ended and the workers are gone.
GODWIT_API void close_pool(WorkerPool& pool, Unfinished unfinished);

}  // namespace detail
}  // namespace godwit::jobs
