// Ranking candidate continuations.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "server/ai00/endpoints.hpp"

namespace godwit::server::ai00 {
namespace {

struct Choice {
  std::size_t index = 0;
  std::string text;
  float score = std::numeric_limits<float>::infinity();  ///< The lower, the likelier.
};

double surprise_of(const Answer& answer) {
  double sum = 0;
  for (const ScoredToken& token : answer.scored) sum -= token.log_prob;
  return sum;
}

/// `done` has the result after the input and, if calibrating, the result after an empty prompt.
float score_of(const std::vector<Completed>& done, std::size_t candidate) {
  const Answer& answer = done.front().result.answers[candidate];
  const auto tokens = static_cast<double>(answer.scored.size());
  double score = surprise_of(answer) / tokens;
  // ai00 divides this term by the number of tokens plus one.
  if (done.size() > 1) score -= surprise_of(done.back().result.answers[candidate]) / (tokens + 1);
  return static_cast<float>(score);
}

JsonText ranking(const JsonText& model, std::vector<Choice> choices,
                 const std::vector<Completed>& done) {
  std::size_t candidate = 0;
  for (Choice& choice : choices) {
    if (!choice.text.empty()) choice.score = score_of(done, candidate++);
  }
  std::ranges::stable_sort(choices, {}, &Choice::score);
  Items entries;
  for (const Choice& choice : choices) {
    entries.push_back(object({{"object", "choice"},
                              {"index", choice.index},
                              {"rank", entries.size()},
                              {"choice", choice.text},
                              {"perplexity", choice.score}}));
  }
  return object({{"object", "list"}, {"model", model}, {"data", entries}});
}

}  // namespace

Call read_chooses(const Field& body, const CallContext& context) {
  const std::vector<Field> fields = body["choices"].items();
  if (fields.size() > Request::kMostAnswers)
    body["choices"].refuse(fmt::format("may have at most {} items", Request::kMostAnswers));
  std::vector<Request> requests{request_for({joined(body["input"])}, body, context)};
  std::vector<Choice> choices;
  for (const Field& field : fields) {
    choices.push_back({choices.size(), field.string()});
    if (!field.string().empty()) requests.front().candidates.emplace_back(field.string());
  }
  if (body["calibrate"].boolean_or(false)) {
    requests.push_back(requests.front());
    requests.back().prompt = Tokens{0};
  }
  const auto render = [model = model_json(context), choices](const std::vector<Completed>& done) {
    return ranking(model, choices, done);
  };
  if (requests.front().candidates.empty()) requests.clear();
  return {std::move(requests), render};
}

}  // namespace godwit::server::ai00
