// Log-probabilities and embeddings, against logits and buffers from the plain runtime.

#include <cmath>

#include "engine/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Scoring);

constexpr double kScoreLimit = 4e-4;  // Twice that of a logit.

/// Row `i` follows token `i`.
std::vector<std::vector<double>> log_probs_of(const Tokens& tokens) {
  const std::vector<float> logits = Expected::from_model(tiny_language().model, tokens).logits;
  std::vector<std::vector<double>> rows;
  for (auto row = logits.begin(); row != logits.end(); row += kTinyVocabulary) {
    double sum = 0;
    for (const double logit : rows.emplace_back(row, row + kTinyVocabulary)) sum += std::exp(logit);
    for (double& logit : rows.back()) logit -= std::log(sum);
  }
  return rows;
}

void expect_scores(const std::vector<ScoredToken>& scored, const Tokens& tokens, std::size_t first,
                   std::size_t alternatives) {
  const auto rows = log_probs_of(tokens);
  ASSERT_EQ(scored.size(), tokens.size() - first);
  for (std::size_t i = 0; i < scored.size(); ++i) {
    std::vector<double> row = rows[first + i - 1];
    EXPECT_EQ(scored[i].token, tokens[first + i]);
    EXPECT_NEAR(scored[i].log_prob, row[scored[i].token], kScoreLimit);
    ASSERT_EQ(scored[i].alternatives.size(), alternatives);
    for (const Alternative& other : scored[i].alternatives) {
      EXPECT_NEAR(other.log_prob, row[other.token], kScoreLimit);
      EXPECT_NEAR(other.log_prob, std::ranges::max(row), kScoreLimit);
      row[other.token] = -HUGE_VAL;
    }
  }
}

TEST_P(Scoring, APromptAndItsAnswerHaveTheModelsOwnLogProbabilities) {
  const Tokens prompt = random_tokens(700, kTinyVocabulary, 1);
  Rig rig(tiny_language({}, device()), {.chunk_size = 1024});
  rig.run(greedy(prompt, 1));
  const Result result =
      rig.run({.prompt = prompt,
               .sampling = {.penalties = {1, 1}, .bias = {{7, 3.0F}}, .temperature = 2, .seed = 1},
               .max_tokens = 20,
               .ignore_end_of_text = true,
               .log_probs = 3,
               .score_prompt = true});
  EXPECT_EQ(result.outcome.usage.cached_tokens, 0);
  expect_scores(result.answers[0].scored, prompt, 1, 3);
  expect_scores(result.answers[0].tokens, prompt + ids_of(result.answers[0]), prompt.size(), 3);
}

TEST_P(Scoring, CandidatesDoNotTouchEachOther) {
  const Tokens prompt = random_tokens(30, kTinyVocabulary, 1);
  const std::vector<Tokens> candidates{{5}, {5, 6, 7}, {}, random_tokens(40, kTinyVocabulary, 2)};
  Rig rig(tiny_language({}, device()), {.slots = 3});
  const Result result =
      rig.run({.prompt = prompt, .candidates = {candidates.begin(), candidates.end()}});
  ASSERT_EQ(result.answers.size(), candidates.size());
  for (std::size_t i = 0; i < candidates.size(); ++i)
    expect_scores(result.answers[i].scored, prompt + candidates[i], prompt.size(), 0);
  EXPECT_EQ(result.outcome.reason, FinishReason::Stop);
}

TEST_P(Scoring, AnEmbeddingIsALayersOutput) {
  using enum EmbeddingOptions::Pooling;
  const Tokens prompt = random_tokens(50, kTinyVocabulary, 1);
  std::array<std::vector<float>, 2> last, mean;
  const Hook watch{HookPoint::PostFfn, {}, [&](HookSite& site) {
                     site.on_host({site.buffer("x")},
                                  [&, layer = site.layer()](std::span<const HostRows> rows) {
                                    mean[layer].resize(rows[0].width);
                                    for (std::size_t row = 0; row < rows[0].size(); ++row) {
                                      last[layer].assign(rows[0][row].begin(), rows[0][row].end());
                                      for (std::size_t i = 0; i < rows[0].width; ++i)
                                        mean[layer][i] += last[layer][i] / 50;
                                    }
                                  });
                   }};
  Expected::from_model(tiny_language({watch}).model, prompt);

  const auto whole =
      run_alone(tiny_language(), {.prompt = prompt, .max_tokens = 0, .keep_state = true})
          .answers[0]
          .end->state;

  // Whole on the device, and with the first layer and then both on the host.
  for (const int device_layers : {kAllLayers, 1, 0}) {
    LanguageModel language = tiny_language({}, device());
    if (device_layers != kAllLayers) {
      language.model = load_model(
          checkpoint_of(tiny_tensors()), device(),
          {.precision = Precision::Fp32, .host = one_cpu_thread(), .device_layers = device_layers});
    }
    Rig rig(language);
    for (const int layer : {0, 1, -1, -2}) {
      for (const auto pooling : {Last, Mean}) {
        const Request request{.prompt = prompt, .embedding = {{layer, pooling}}, .shortcut = whole};
        const Result result = rig.run(request);
        EXPECT_TRUE(all_near(result.answers[0].end->embedding,
                             (pooling == Last ? last : mean)[(layer + 2) % 2], 2e-4));
      }
    }
  }
}

}  // namespace
}  // namespace godwit::test
