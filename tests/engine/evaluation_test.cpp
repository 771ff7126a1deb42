#include "engine/evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "engine/listed_passages.hpp"
#include "reference/model.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Evaluating);

constexpr reference::Sizes kSizes{12, 32, 2, 16, 48, 8, 8, 8, 8};

std::vector<double> softmax(std::vector<double> logits) {
  double sum = 0;
  for (double& logit : logits) sum += logit = std::exp(logit);
  for (double& logit : logits) logit /= sum;
  return logits;
}

Evaluation by_reference(const reference::Model& model, const reference::Model& baseline,
                        const std::vector<Passage>& passages) {
  Evaluation result{std::ssize(passages)};
  for (const auto& [tokens, context] : passages) {
    reference::State state = model.initial_state();
    reference::State baseline_state = baseline.initial_state();
    bool right = true;
    bool baseline_right = true;
    for (std::size_t next = 1; next < tokens.size(); ++next) {
      const auto q = softmax(model.step(state, tokens[next - 1]));
      const auto p = softmax(baseline.step(baseline_state, tokens[next - 1]));
      if (next < context) continue;
      const auto top = std::ranges::max_element(q) - q.begin();
      const auto baseline_top = std::ranges::max_element(p) - p.begin();
      ++result.tokens;
      result.model.loss -= std::log(q[tokens[next]]);
      result.baseline.loss -= std::log(p[tokens[next]]);
      for (std::size_t i = 0; i < p.size(); ++i) result.divergence += p[i] * std::log(p[i] / q[i]);
      result.equal_top_tokens += top == baseline_top ? 1 : 0;
      right &= top == tokens[next];
      baseline_right &= baseline_top == tokens[next];
    }
    result.model.right_passages += right ? 1 : 0;
    result.baseline.right_passages += baseline_right ? 1 : 0;
  }
  return result;
}

TEST_P(Evaluating, AgreesWithTheReferenceForAnyBatch) {
  const reference::Tensors tensors = reference::random_rwkv7(kSizes, 1);
  const reference::Tensors other = reference::random_rwkv7(kSizes, 2);
  std::vector<Passage> passages;
  std::int64_t to_read = 0;
  for (int n = 0; n < 60; ++n) {
    // Most predict only their last token or two, so that some are right.
    const int length = 3 + n % 17;
    const int context = n % 5 == 0 ? 1 : length - 1 - n % 2;
    passages.push_back({random_tokens(length, kSizes.vocab, n), static_cast<std::size_t>(context)});
    to_read += length - 1;
  }
  const Evaluation expected =
      by_reference(reference::Model(tensors), reference::Model(other), passages);
  ASSERT_GT(expected.model.right_passages, 0);

  const LoadedModel model = load_model(checkpoint_of(tensors), device(), {Precision::Fp32});
  const LoadedModel compared = load_model(checkpoint_of(other), device(), {Precision::Fp32});
  for (const Capacity capacity : {Capacity{1, 256}, {7, 3}, {5, 32}, {100, 256}}) {
    SCOPED_TRACE(capacity.slots);
    Runtime runtime(model, capacity);
    Runtime baseline(compared, capacity);
    std::int64_t read = 0;
    const Evaluation result = evaluate(runtime, passages_of(passages),
                                       {&baseline, 2, [&](std::int64_t count) { read = count; }});
    EXPECT_EQ(read, to_read);
    EXPECT_EQ(result.passages, expected.passages);
    EXPECT_EQ(result.tokens, expected.tokens);
    EXPECT_NEAR(result.model.loss, expected.model.loss, 1e-2);
    EXPECT_NEAR(result.baseline.loss, expected.baseline.loss, 1e-2);
    EXPECT_NEAR(result.divergence, expected.divergence, 1e-2);
    EXPECT_EQ(result.model.right_passages, expected.model.right_passages);
    EXPECT_EQ(result.baseline.right_passages, expected.baseline.right_passages);
    EXPECT_EQ(result.equal_top_tokens, expected.equal_top_tokens);
    EXPECT_NEAR(evaluate(runtime, passages_of(passages)).model.loss, expected.model.loss, 1e-2);
  }
}

TEST_P(Evaluating, RefusesWhatItCannotScore) {
  Runtime runtime(small_model(device()), {2, 8});
  const auto run = [&](Passage passage, Runtime* baseline = nullptr) {
    return evaluate(runtime, passages_of({std::move(passage)}), {baseline});
  };
  EXPECT_TRUE(fails_with([&] { return run({{1, 100}}); }, ErrorCode::InvalidArgument, {"id 100"}));
  EXPECT_TRUE(
      fails_with([&] { return run({{1, 2}, 2}); }, ErrorCode::InvalidArgument, {"predict"}));
  Runtime other(load_model(checkpoint_of(reference::random_rwkv7(kSizes, 1)), device(), {}),
                {2, 8});
  EXPECT_TRUE(fails_with([&] { return run({{1, 2}}, &other); }, ErrorCode::InvalidArgument,
                         {"100 token ids", "12 token ids"}));
}

}  // namespace
}  // namespace godwit::test
