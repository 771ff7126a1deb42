#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "godwit/events.hpp"
#include "godwit/export.h"

namespace godwit {

/// The stream of a request's events. Destroying it cancels the request. It may outlive its engine.
///
/// Its buffer is bounded: while nobody reads, this request pauses and all others continue. Any
/// thread may cancel, and one thread at a time may read.
class GODWIT_API Generation {
 public:
  class Channel;

  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&& other) noexcept;
  Generation& operator=(Generation&& other) noexcept;
  ~Generation();

  /// Unique in the process.
  [[nodiscard]] std::uint64_t id() const;
  /// The tokens that are prefilled, after any chat template.
  [[nodiscard]] const std::vector<std::int32_t>& prompt_tokens() const;
  /// How many of those have been read or skipped so far, counting the step that is running.
  [[nodiscard]] std::size_t prefilled_tokens() const;

  /// Work stops within a step. Events made so far stay readable, and an Outcome follows them.
  void cancel() const;

  /// Waits for an event. Returns nothing once the Outcome has been taken.
  std::optional<Event> next();
  /// An event, if one is there now.
  std::optional<Event> poll();
  /// Calls `wake` once, when poll() has an event: at once if it has one already, or else on an
  /// engine thread. `wake` replaces any earlier callback. It must not block, throw, or destroy the
  /// engine.
  void when_ready(std::function<void()> wake);

  /// Waits for all the remaining events.
  Result collect();

 private:
  std::shared_ptr<Channel> channel_;
};

}  // namespace godwit
