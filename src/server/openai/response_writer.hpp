#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/core/json_text.hpp"
#include "server/core/response_store.hpp"
#include "server/core/stamps.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/token_format.hpp"

namespace godwit::server::openai {

/// What a response needs besides its answer.
struct ResponsePlan {
  Members settings;                         ///< The request's fields that the response repeats.
  std::optional<TokenFormat> token_format;  ///< Set if log-probabilities are wanted.
  ResponseStore* store = nullptr;           ///< Null if it is not to be stored.
  std::string tenant;                       ///< Whose it is in the store.
  StoredResponse record;                    ///< With the messages that it answers.
};

/// Builds a response from the first request of a call. When it is complete, it is stored with the
/// state of whichever request keeps one.
class ResponseWriter final : public StreamWriter {
 public:
  explicit ResponseWriter(ResponsePlan plan);

  /// The body, in place of a stream.
  JsonText whole(std::vector<Completed> completed);

  void add(std::size_t request, Event event, std::string& out) override;
  void finish(std::string& out) override;
  void fail(const http::Refusal& refusal, std::string& out) override;

 private:
  /// The output is the reasoning, if there is any, and then the message or a tool call.
  enum class Item { None, Reasoning, Message, Call };

  [[nodiscard]] const Answer& answer() const { return result_.answers.front(); }
  [[nodiscard]] Item last_item() const {
    return answer().tool_calls.empty() ? Item::Message : Item::Call;
  }
  [[nodiscard]] bool is_cut_short() const;
  [[nodiscard]] JsonText log_probs(std::span<const ScoredToken> tokens) const;
  /// The content of these two is empty unless `done`.
  [[nodiscard]] JsonText part(Item kind, bool done) const;
  [[nodiscard]] JsonText item(Item kind, bool done) const;
  [[nodiscard]] JsonText response(const char* status, const JsonText& error = nullptr) const;
  JsonText complete();

  void add_piece(const Piece& piece, std::string& out);
  /// Sends text, with the log-probabilities that have not been sent yet.
  void add_text(const std::string& text, std::string& out);
  /// Opens an output item of this kind, closing the current one, unless it is already open.
  void move_to(Item kind, std::string& out);
  void send(const std::string& type, Members members, std::string& out);
  /// Sends an event about the open item's text.
  void send_in_part(const std::string& type, Members members, std::string& out);

  ResponsePlan plan_;
  std::string id_, reasoning_id_, message_id_, call_item_id_;
  std::string tool_call_id_ = new_id("call_");  ///< The id that the tool's result refers to.
  std::int64_t created_;
  Result result_;
  bool ended_ = false;
  Item open_ = Item::None;
  int output_index_ = -1;
  int sequence_number_ = 0;
  std::size_t sent_tokens_ = 0;
};

}  // namespace godwit::server::openai
