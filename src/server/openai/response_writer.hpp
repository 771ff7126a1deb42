#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/core/json_text.hpp"
#include "server/core/response_store.hpp"
#include "server/core/stamps.hpp"
#include "server/core/token_format.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/item_id.hpp"

namespace godwit::server::openai {

/// What a response needs besides its answer.
struct ResponsePlan {
  Members settings;                         ///< The request's fields that the response repeats.
  std::optional<TokenFormat> token_format;  ///< Set if log-probabilities are wanted.
  ResponseStore* store = nullptr;           ///< Null if it is not to be stored.
  std::string tenant;                       ///< Whose it is in the store.
  StoredResponse record;                    ///< With the messages that it answers.
  /// The `name` and `namespace` of each tool that has both, by the name that the model calls.
  std::map<std::string, Members> namespaced;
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
  [[nodiscard]] bool finish_blocks() const override {
    return plan_.store != nullptr && plan_.store->blocks();
  }

 private:
  using Kind = ItemId::Kind;

  [[nodiscard]] const Answer& answer() const { return result_.answers.front(); }
  /// The reasoning if there is any, the message unless there are only calls, and the calls.
  [[nodiscard]] std::vector<ItemId> output_items() const;
  [[nodiscard]] bool is_cut_short() const;
  [[nodiscard]] Members names_of(const ToolCall& call) const;
  [[nodiscard]] JsonText log_probs(std::span<const ScoredToken> tokens) const;
  /// The content of these two is empty unless `done`.
  [[nodiscard]] JsonText part(Kind kind, bool done) const;
  [[nodiscard]] JsonText item(const ItemId& id, bool done) const;
  [[nodiscard]] JsonText response(const char* status, const JsonText& error = nullptr) const;
  JsonText complete();

  void add_piece(const Piece& piece, std::string& out);
  /// Sends text, with the log-probabilities that have not been sent yet.
  void add_text(const std::string& text, std::string& out);
  /// Opens an output item, closing the current one, unless it is already open.
  void move_to(const ItemId& next, std::string& out);
  void close_item(std::string& out);
  void send(const std::string& type, Members members, std::string& out);
  /// Sends an event about the open item.
  void send_in_item(const std::string& type, Members members, std::string& out);

  ResponsePlan plan_;
  std::string id_ = new_id(ItemId::kResponsePrefix);
  std::int64_t created_ = unix_time();
  Result result_;
  bool ended_ = false;
  std::optional<ItemId> open_;
  int output_index_ = -1;
  int sequence_number_ = 0;
  std::size_t sent_tokens_ = 0;
};

}  // namespace godwit::server::openai
