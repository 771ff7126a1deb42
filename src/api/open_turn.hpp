#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

#include "godwit/jobs/conversation.hpp"

namespace godwit::jobs {

/// A conversation's turn while its job runs. On destruction, the reply joins the conversation.
class OpenTurn {
 public:
  struct Progress;

  /// `request` has a Chat, which gets the messages. Throws Busy if another turn is running.
  OpenTurn(const Turn& turn, Request& request, std::stop_token cancel);
  OpenTurn(const OpenTurn&) = delete;
  OpenTurn& operator=(const OpenTurn&) = delete;
  ~OpenTurn();

  /// The prefill request that brings the conversation's state up to the message being answered, if
  /// one is needed. It renders earlier replies with the template, which may differ from how they
  /// were generated.
  [[nodiscard]] std::optional<Request> catch_up() const;
  /// Stores the state that the request from catch_up() produced.
  void remember(const ModelState& state);

  void add(std::string_view text);
  void take_back(std::size_t bytes);
  /// Without this, the turn counts as cancelled.
  void end(FinishReason reason);

 private:
  Conversation conversation_;
  std::shared_ptr<Progress> progress_;
};

}  // namespace godwit::jobs
