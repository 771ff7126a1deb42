#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace godwit::server::openai {

/// An item of a response's output. Its id holds the response's, so that the store can find it.
struct ItemId {
  enum class Kind { Reasoning, Message, Call };
  static constexpr std::string_view kResponsePrefix = "resp_";

  std::string response;
  Kind kind = Kind::Message;
  std::size_t call = 0;  ///< Which of the reply's calls it is.

  static std::optional<ItemId> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  /// The id that a call's result refers to.
  [[nodiscard]] std::string call_id() const;

  bool operator==(const ItemId&) const = default;
};

}  // namespace godwit::server::openai
