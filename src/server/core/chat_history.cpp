#include "server/core/chat_history.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/quote.hpp"

namespace godwit::server {
namespace {

constexpr std::size_t kUnnamed = std::numeric_limits<std::size_t>::max();

}  // namespace

ChatHistoryBuilder::ChatHistoryBuilder(ChatHistory earlier, Field list)
    : history_(std::move(earlier)), list_(std::move(list)) {
  for (const std::string& id : history_.open_calls) unanswered_.emplace(id, unanswered_.size());
}

void ChatHistoryBuilder::add(Message message, const std::vector<std::string>& call_ids) {
  if (!call_ids.empty() && !in_calls_) {
    order_results();
    history_.open_calls.clear();
    unanswered_.clear();
  }
  for (const std::string& id : call_ids) {
    unanswered_.emplace(id, history_.open_calls.size());
    history_.open_calls.push_back(id);
  }
  in_calls_ = message.role == Role::Assistant && (in_calls_ || !call_ids.empty());
  history_.messages.push_back(std::move(message));
}

void ChatHistoryBuilder::add_result(std::string text, const Field& id) {
  Result result{history_.messages.size(), kUnnamed};
  if (const std::string name = id.string_or(""); !name.empty()) {
    const auto call = unanswered_.lower_bound(name);
    if (call == unanswered_.end() || call->first != name) {
      const bool answered = std::ranges::count(history_.open_calls, name) > 0;
      id.refuse(fmt::format("is {}, {}", quote(name),
                            answered ? "but that call already has a result"
                                     : "but none of the assistant's latest tool calls has that id "
                                       "and awaits a result"),
                "invalid_value");
    }
    result.call = call->second;
    unanswered_.erase(call);
  }
  results_.push_back(result);
  add({Role::Tool, std::move(text)});
}

void ChatHistoryBuilder::order_results() {
  if (results_.empty()) return;
  std::vector<std::size_t> left;
  left.reserve(unanswered_.size());
  for (const auto& [id, call] : unanswered_) left.push_back(call);
  std::ranges::sort(left);

  auto next = left.begin();
  std::multimap<std::size_t, std::string> texts;
  for (Result& result : results_) {
    if (result.call == kUnnamed && next != left.end()) result.call = *next++;
    texts.emplace(result.call, std::move(history_.messages[result.place].content));
  }
  if (next != left.end()) {
    list_.refuse(fmt::format("has no result for the tool call {}. Give one for each call",
                             quote(history_.open_calls[*next])),
                 "invalid_value");
  }
  auto result = results_.begin();
  for (auto& [call, text] : texts) history_.messages[result++->place].content = std::move(text);
  results_.clear();
  history_.open_calls.clear();
}

ChatHistory ChatHistoryBuilder::finish() {
  order_results();
  return std::move(history_);
}

}  // namespace godwit::server
