#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "godwit/events.hpp"
#include "godwit/export.h"

namespace godwit {

/// The reader's end of a request. Dropping it cancels the request. It may outlive its engine.
///
/// Its buffer is bounded: while nobody reads, this request pauses and all others go on. Any thread
/// may cancel, and one at a time may read.
class GODWIT_API Generation {
 public:
  class Channel;

  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&& other) noexcept;
  Generation& operator=(Generation&& other) noexcept;
  ~Generation();

  /// Unique in the process.
  [[nodiscard]] std::uint64_t id() const;
  /// As the model reads them, after any template.
  [[nodiscard]] const std::vector<std::int32_t>& prompt_tokens() const;

  /// Work stops within a step. Events made so far stay readable, and an Outcome follows them.
  void cancel() const;

  /// Waits for an event. Gives nothing once the Outcome has been taken.
  std::optional<Event> next();
  /// An event, if one is there now.
  std::optional<Event> poll();
  /// Calls `wake` once, when poll() has an event: here and now if it has one already, or else on an
  /// engine's thread, which it must not keep waiting. It replaces any earlier one. It must not
  /// throw, or destroy the engine.
  void when_ready(std::function<void()> wake);

  /// Waits for all the remaining events.
  Result collect();

 private:
  std::shared_ptr<Channel> channel_;
};

}  // namespace godwit
