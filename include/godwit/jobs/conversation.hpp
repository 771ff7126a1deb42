#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "godwit/engine.hpp"
#include "godwit/export.h"
#include "godwit/jobs/host.hpp"

namespace godwit::jobs {

struct Turn;

/// The messages so far and the model's state after them, so that a turn never prefills them again,
/// whatever the prefix cache holds. Copies refer to the same conversation. Thread-safe.
///
/// Only one turn runs at a time, and a job for a second turn fails with Busy. A cancelled reply is
/// remembered as far as it was emitted. A turn that fails, or is cancelled before any text, changes
/// no message.
class GODWIT_API Conversation {
 public:
  struct Data;

  /// `opening` is what clear() leaves, such as a system message and examples.
  explicit Conversation(std::vector<Message> opening = {});

  /// A task that says `text` as the user.
  [[nodiscard]] Turn say(std::string text) const;
  /// A task that answers the user's last message again. The new reply replaces the old.
  [[nodiscard]] Turn retry() const;
  void clear();

  [[nodiscard]] std::vector<Message> messages() const;

  /// Writes the messages and the state to one file, atomically.
  void save(const ModelAccessor<Engine>& engine, const std::filesystem::path& file) const;
  /// Refuses a file of another model.
  static Conversation load(const ModelAccessor<Engine>& engine, const std::filesystem::path& file);

  [[nodiscard]] Data& data() const { return *data_; }

 private:
  std::shared_ptr<Data> data_;
};

struct Turn {
  Conversation conversation;
  std::optional<std::string> text;  ///< Unset for a retry.
};

}  // namespace godwit::jobs
