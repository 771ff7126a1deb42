#include "godwit/events.hpp"

#include <type_traits>

namespace godwit {
namespace {

void join(Answer& /*answer*/, Started /*start*/) {}

void join(Answer& answer, Scored scored) { answer.scored = std::move(scored.tokens); }

void join(Answer& answer, Piece piece) {
  answer.text += piece.text;
  answer.reasoning += piece.reasoning;
  if (!piece.tool_call.name.empty()) answer.tool_calls.push_back({piece.tool_call.name});
  if (!answer.tool_calls.empty()) answer.tool_calls.back().arguments += piece.tool_call.arguments;
  if (piece.token) answer.tokens.push_back(std::move(*piece.token));
}

void join(Answer& answer, Ended end) { answer.end = std::move(end); }

}  // namespace

void Result::add(Event event) {
  const auto take = [this]<class Kind>(Kind& one) {
    if constexpr (std::is_same_v<Kind, Outcome>) {
      outcome = std::move(one);
    } else {
      const auto index = static_cast<std::size_t>(one.answer);
      if (answers.size() <= index) answers.resize(index + 1);
      join(answers[index], std::move(one));
    }
  };
  std::visit(take, event);
}

void Result::check() const {
  if (outcome.error) throw Error(*outcome.error);
}

}  // namespace godwit
