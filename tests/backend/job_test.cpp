#include <future>

#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Jobs);

TEST_P(Jobs, OneServesEveryStepOfItsClassAndCallsBack) {
  Rig rig(device(), 2);
  const BufferId out = rig.buffer(2);
  rig.emit(Shift{rig.input(), rig.state(2), out});
  const std::shared_ptr<Executor> executor = rig.finish(out).bind({4, 4});
  const std::unique_ptr<Job> job = executor->dispatch({2, 4, 2});
  constexpr TokenId kGiven = StepRow::kEmbedded;

  job->load({.rows = {{kGiven, 3, 0, 1}, {kGiven, 1, 0, 3}, {kGiven, 1, 1, 3}, {kGiven, 1, 2, 3}},
             .runs = {0, 1},
             .outputs = {3},
             .embeddings = {1, 2, 3, 4, 5, 6, 8, 7},
             .decode_rows = 1});
  job->submit();
  job->finish({.scores = Scores::Logits, .score_rows = {0}});
  EXPECT_EQ(job->back().scores, (Values{5, 6}));

  job->load(
      {.rows = {{0, 1, 0, 1}, {0, 3, 0, 1}}, .runs = {0, 1}, .outputs = {0, 1}, .decode_rows = 2});
  job->submit();
  job->finish({.draws = {{1, 3}, {0, 1}}, .scores = Scores::Logits, .score_rows = {0, 1}});
  const auto promise = std::make_shared<std::promise<JobOutput>>();
  job->back([promise](JobOutput output, const std::exception_ptr& error) {
    error ? promise->set_exception(error) : promise->set_value(std::move(output));
  });
  const JobOutput output = promise->get_future().get();
  EXPECT_EQ(output.scores, (Values{8, 7, 1, 2}));
  EXPECT_EQ(output.tokens, (std::vector{1, 0}));
}

}  // namespace
}  // namespace godwit::test
