// A device that runs out of memory while requests run.

#include "engine/rig.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

/// Has no room for the logits of many rows, or for a long piece of a prompt.
class CrampedExecutor : public Executor {
 public:
  CrampedExecutor(std::shared_ptr<Executor> real, int prefill_rows)
      : real_(std::move(real)), prefill_rows_(prefill_rows) {}

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override {
    if (info.output_rows > 4) throw Error(ErrorCode::OutOfMemory, "no room for logits");
    if (info.prefill_rows > prefill_rows_)
      throw Error(ErrorCode::OutOfMemory, "no room for a prompt");
    return real_->dispatch(info);
  }
  void clear(int slot) override { real_->clear(slot); }
  void load(int slot, std::span<const float> state) override { real_->load(slot, state); }
  void read(int slot, std::span<float> state) override { real_->read(slot, state); }
  void copy(int from, int to) override { real_->copy(from, to); }

 private:
  std::shared_ptr<Executor> real_;
  int prefill_rows_;
};

class CrampedDevice : public Device {
 public:
  explicit CrampedDevice(int prefill_rows = 16) : prefill_rows_(prefill_rows) {}

  [[nodiscard]] const DeviceInfo& info() const override { return real_->info(); }
  [[nodiscard]] std::uint64_t available_memory() const override {
    return real_->available_memory();
  }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    return real_->allocate(spec);
  }
  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return std::make_shared<CrampedExecutor>(real_->bind(program, std::move(weights), capacity),
                                             prefill_rows_);
  }

 private:
  std::shared_ptr<Device> real_ = one_cpu_thread();
  int prefill_rows_;
};

TEST(Shortage, OnlyTheRequestThatNeedsTheMemoryFails) {
  for (const bool look_ahead : {false, true}) {
    Gate gate;
    Rig rig(tiny_language({gate.hook()}, std::make_shared<CrampedDevice>()),
            {.look_ahead = look_ahead});
    const Request modest = greedy(prompt_of(4, 0), 30);
    Generation running = rig.submit(modest);
    gate.pass(3);
    Generation greedy_for_rows = rig.submit({.prompt = prompt_of(40, 1), .score_prompt = true});
    Generation later = rig.submit(greedy(prompt_of(40, 2), 3));
    gate.open();
    EXPECT_TRUE(fails_with([&] { greedy_for_rows.collect().check(); }, ErrorCode::OutOfMemory,
                           {"no room for logits"}));
    EXPECT_EQ(ids_of(running.collect().answers[0]),
              ids_of(run_alone(tiny_language(), modest).answers[0]));
    EXPECT_EQ(later.collect().outcome.reason, FinishReason::Length);
  }
}

TEST(Shortage, ALongPromptFailsAndNotTheStreamsBesideIt) {
  Gate gate;
  Rig rig(tiny_language({gate.hook()}, std::make_shared<CrampedDevice>()), {.chunk_size = 64});
  Generation running = rig.submit(greedy(prompt_of(4, 0), 30));
  gate.pass(3);
  Generation long_prompt = rig.submit(greedy(prompt_of(400, 1), 1));
  gate.open();
  EXPECT_TRUE(fails_with([&] { long_prompt.collect().check(); }, ErrorCode::OutOfMemory,
                         {"no room for a prompt"}));
  EXPECT_EQ(running.collect().outcome.reason, FinishReason::Length);
}

TEST(Shortage, APromptIsReadInSmallerChunksIfThoseFit) {
  Rig rig(tiny_language({}, std::make_shared<CrampedDevice>(64)), {.chunk_size = 512});
  const Request request = greedy(prompt_of(400, 1), 5);
  EXPECT_EQ(ids_of(rig.run(request).answers[0]),
            ids_of(run_alone(tiny_language(), request).answers[0]));
}

TEST(Shortage, ADraftThatFindsNoRoomFailsNothing) {
  LanguageModel language = tiny_language();
  language.draft = tiny_language({}, std::make_shared<CrampedDevice>()).model;
  Rig rig(language, {.chunk_size = 64, .speculates = 1.01});
  const Request request = greedy(prompt_of(40, 0), 30);
  EXPECT_EQ(ids_of(rig.run(request).answers[0]),
            ids_of(run_alone(tiny_language(), request).answers[0]));
}

TEST(Shortage, GuessesThatFindNoRoomAreDroppedAndFailNothing) {
  Rig rig(tiny_language({}, std::make_shared<CrampedDevice>()),
          {.chunk_size = 64, .speculates = 1.01});
  Request request = greedy(prompt_of(4, 0), 60);
  request.sampling.bias[9] = 100;
  const Result result = rig.run(request);
  EXPECT_EQ(ids_of(result.answers[0]), Tokens(60, 9));
  EXPECT_GT(result.outcome.usage.accepted_tokens, 20);
}

}  // namespace
}  // namespace godwit::test
