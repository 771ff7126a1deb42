// Ranking candidate continuations.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "server/ai00/call.hpp"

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

/// `done` has the request that follows the input, and for calibration one that follows nothing.
float score_of(const std::vector<Completed>& done, std::size_t candidate) {
  const Answer& answer = done.front().result.answers[candidate];
  const auto tokens = static_cast<double>(answer.scored.size());
  double score = surprise_of(answer) / tokens;
  // ai00 divides this term by one more.
  if (done.size() > 1) score -= surprise_of(done.back().result.answers[candidate]) / (tokens + 1);
  return static_cast<float>(score);
}

http::Response ranking(const std::string& model, std::vector<Choice> choices,
                       const std::vector<Completed>& done) {
  std::size_t candidate = 0;
  for (Choice& choice : choices) {
    if (!choice.text.empty()) choice.score = score_of(done, candidate++);
  }
  std::ranges::stable_sort(choices, {}, &Choice::score);
  std::vector<std::string> entries;
  entries.reserve(choices.size());
  for (const Choice& choice : choices) {
    entries.push_back(
        fmt::format(R"({{"object":"choice","index":{},"rank":{},"choice":{},"perplexity":{}}})",
                    choice.index, entries.size(), json_string(choice.text),
                    std::isfinite(choice.score) ? fmt::to_string(choice.score) : "null"));
  }
  return {200, fmt::format(R"({{"object":"list","model":{},"data":[{}]}})", model,
                           fmt::join(entries, ","))};
}

}  // namespace

void choose(const Call& call) {
  const std::vector<Field> fields = call.body["choices"].items();
  if (fields.size() > Request::kMostAnswers)
    call.body["choices"].refuse(fmt::format("may have at most {} items", Request::kMostAnswers));
  std::vector<Request> requests{call.request_for({joined(call.body["input"])})};
  std::vector<Choice> choices;
  for (const Field& field : fields) {
    choices.push_back({choices.size(), field.string()});
    if (!field.string().empty()) requests.front().candidates.emplace_back(field.string());
  }
  if (call.body["calibrate"].boolean_or(false)) {
    requests.push_back(requests.front());
    requests.back().prompt = Tokens{0};
  }
  const auto render = [model = call.model_json(), choices](const std::vector<Completed>& done) {
    return ranking(model, choices, done);
  };
  if (requests.front().candidates.empty()) {
    call.exchange->respond(render({}));
  } else {
    call.pump.whole(call.exchange, call.served, requests, render);
  }
}

}  // namespace godwit::server::ai00
