// Engines take a device's memory as they need it, and give it back to one another.

#include <set>
#include <thread>

#include "engine/rig.hpp"
#include "model/memory_budget.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(MemoryOnDemand);

/// A device with room for so many slots. Only they take its memory, and each takes so much that the
/// engine's reserves count for nothing.
class SlotMeter : public Device {
 public:
  static constexpr std::uint64_t kSlot = 64 << 20;

  explicit SlotMeter(int slots) : room(slots) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t available_memory() const override {
    return std::max(room - used, 0) * kSlot + kSlot / 2;
  }
  [[nodiscard]] std::uint64_t slot_footprint(const Program& /*program*/) const override {
    return kSlot;
  }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    return real_->allocate(spec);
  }
  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override;

  std::atomic<int> room, used = 0;

 private:
  std::shared_ptr<Device> real_ = one_cpu_thread();
  DeviceInfo info_{.id = "metered", .kind = DeviceKind::DiscreteGpu};
};

/// Fails the test if a slot without memory is named, and spoils the state of one that loses it.
class MeteredExecutor : public Executor {
 public:
  MeteredExecutor(SlotMeter& meter, std::shared_ptr<Executor> real, const Capacity& capacity,
                  std::size_t state_size)
      : meter_(meter), real_(std::move(real)), capacity_(capacity), spoiled_(state_size, 1e9F) {}
  MeteredExecutor(const MeteredExecutor&) = delete;
  MeteredExecutor& operator=(const MeteredExecutor&) = delete;
  ~MeteredExecutor() override { meter_.used -= static_cast<int>(committed_.size()); }

  std::unique_ptr<StepJob> dispatch(const StepInfo& info) override { return real_->dispatch(info); }
  void clear(int slot) override { real_->clear(checked(slot)); }
  void load(int slot, std::span<const float> state) override { real_->load(checked(slot), state); }
  void read(int slot, std::span<float> state) override { real_->read(checked(slot), state); }
  void copy(int from, int to) override { real_->copy(checked(from), checked(to)); }

  void commit(int slot) override {
    if (meter_.used >= meter_.room) throw Error(ErrorCode::OutOfMemory, "the card is full");
    EXPECT_TRUE(committed_.insert(slot).second);
    ++meter_.used;
  }
  void release(std::span<const int> slots, const StepInfo& /*kept*/) override {
    for (const int slot : slots) {
      EXPECT_TRUE(slot > 0 && committed_.erase(slot) == 1) << slot;
      real_->load(slot, spoiled_);
      --meter_.used;
    }
  }
  [[nodiscard]] std::uint64_t committed_bytes() const override {
    return committed_.size() * SlotMeter::kSlot;
  }

 private:
  [[nodiscard]] int checked(int slot) const {
    EXPECT_TRUE(slot >= capacity_.device_slots() || committed_.contains(slot)) << slot;
    return slot;
  }

  SlotMeter& meter_;
  std::shared_ptr<Executor> real_;
  Capacity capacity_;
  std::vector<float> spoiled_;
  std::set<int> committed_;
};

std::shared_ptr<Executor> SlotMeter::bind(const Program& program, Weights weights,
                                          const Capacity& capacity) {
  return std::make_shared<MeteredExecutor>(
      *this, real_->bind(program, std::move(weights), capacity), capacity, program.state_size());
}

std::vector<Generation> start_many(Rig& rig, int count, int tokens, int first_seed = 0) {
  std::vector<Generation> running;
  running.reserve(count);
  for (int n = 0; n < count; ++n)
    running.push_back(rig.submit(greedy(prompt_of(20, first_seed + n), tokens)));
  return running;
}

void expect_right_answers(std::vector<Generation> running, int tokens, int first_seed = 0) {
  for (Generation& generation : running) {
    const Result result = generation.collect();
    result.check();
    EXPECT_EQ(
        ids_of(result.answers[0]),
        ids_of(run_alone(tiny_language(), greedy(prompt_of(20, first_seed++), tokens)).answers[0]));
  }
}

bool comes_true(const std::function<bool()>& condition) {
  const auto deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition() && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

constexpr int kEndlessTokens = 1 << 30;

/// Its sequences never pause for their readers.
Rig rig_on(const std::shared_ptr<SlotMeter>& meter, RigOptions options) {
  options.buffered_events = kEndlessTokens;
  return Rig(tiny_language({}, meter), options);
}

TEST(SharedMemory, AFreshEngineHoldsOneSlotAndReachesItsBatchUnderLoad) {
  const auto meter = std::make_shared<SlotMeter>(100);
  Rig rig = rig_on(meter, {.slots = 16, .device_snapshots = 32});
  EXPECT_EQ(meter->used, 1);
  const auto running = start_many(rig, 16, kEndlessTokens);
  EXPECT_TRUE(comes_true([&] { return rig.stats().running == 16; }));
}

TEST(SharedMemory, RequestsWaitWhileAnotherProgramHasTheCard) {
  const auto meter = std::make_shared<SlotMeter>(100);
  Rig rig =
      rig_on(meter, {.slots = 8, .device_snapshots = 8, .parked_on_device = 4, .speculates = 1.01});
  meter->room = 1;
  expect_right_answers(start_many(rig, 6, 10), 10);
  EXPECT_EQ(meter->used, 1);

  const auto running = start_many(rig, 8, kEndlessTokens);
  meter->room = 100;
  EXPECT_TRUE(comes_true([&] { return rig.stats().running == 8; }));
}

TEST(SharedMemory, AnIdleModelGivesUpItsSlotsAndMovesItsCacheToTheHost) {
  const auto meter = std::make_shared<SlotMeter>(24);
  Rig first = rig_on(meter, {.slots = 8, .device_snapshots = 12});
  expect_right_answers(start_many(first, 8, 10), 10);
  EXPECT_GT(first.stats().device_cache_bytes, 0);

  Rig second = rig_on(meter, {.slots = 22});
  EXPECT_EQ(second.stats().max_batch, 22);
  {
    const auto running = start_many(second, 22, kEndlessTokens);
    EXPECT_TRUE(comes_true([&] { return second.stats().running == 22; }));
  }
  const std::int64_t read = first.stats().read_tokens;
  expect_right_answers(start_many(first, 8, 10), 10);
  EXPECT_EQ(first.stats().read_tokens, read);
}

TEST(SharedMemory, ABusyModelLeavesAnotherItsShare) {
  const auto meter = std::make_shared<SlotMeter>(20);
  Rig first = rig_on(meter, {.slots = 19, .host_snapshots = 0});
  Rig second = rig_on(meter, {.slots = 19, .host_snapshots = 0});
  const auto queue = start_many(first, 4000, 50);
  EXPECT_TRUE(comes_true([&] { return first.stats().running == 19; }));
  const auto running = start_many(second, 19, kEndlessTokens);
  EXPECT_TRUE(comes_true([&] { return second.stats().running >= 8; }));
  EXPECT_GT(first.stats().queued, 0);
}

TEST(SharedMemory, ALoadGetsWhatTheEnginesCanSpare) {
  const auto meter = std::make_shared<SlotMeter>(20);
  Rig rig = rig_on(meter, {.slots = 8, .device_snapshots = 10});
  expect_right_answers(start_many(rig, 8, 10), 10);
  ASSERT_GT(meter->used, 10);
  const MemoryBudget::Claim claim(*meter, 17 * SlotMeter::kSlot);
  EXPECT_LE(meter->used, 3);
  expect_right_answers(start_many(rig, 8, 10), 10);
  EXPECT_LE(meter->used, 3);
}

TEST_P(MemoryOnDemand, StatesSurviveAsSlotsAndBuffersComeAndGo) {
  const LoadedModel model = small_model(device());
  Runtime runtime(
      model,
      {.slots = 40, .chunk_size = 512, .spare_slots = 2, .host_slots = 1, .on_demand = true});
  const Tokens text = random_tokens(600, kSmallSizes.vocab, 1);
  const Expected expected = Expected::from_model(small_model(one_cpu_thread()), text);
  const auto expect_next = [&](std::initializer_list<int> slots, std::size_t first,
                               std::size_t count) {
    Input input;
    for (const int slot : slots)
      input.sequences.push_back(sequence_of(slot, std::span(text).subspan(first, count)));
    for (const std::vector<float>& logits : run_all(runtime, input)) {
      EXPECT_TRUE(all_near(
          logits,
          std::span(expected.logits).subspan(first * kSmallSizes.vocab, count * kSmallSizes.vocab),
          2e-4));
    }
  };
  const std::uint64_t fresh = runtime.committed_bytes();
  runtime.init(0);
  expect_next({0}, 0, 3);
  std::vector<int> added;
  for (int slot = 1; slot < 42; ++slot) {
    runtime.commit(added.emplace_back(slot));
    runtime.copy(slot - 1, slot);
  }
  expect_next({0, 39}, 3, 590);
  if (!on_cpu()) {
    EXPECT_GT(runtime.committed_bytes(), fresh);
  }

  runtime.copy(41, 42);
  runtime.release(added, true);
  EXPECT_EQ(runtime.committed_bytes(), fresh);
  expect_next({0}, 593, 1);
  runtime.commit(1);
  runtime.copy(42, 1);
  expect_next({1}, 3, 100);
}

}  // namespace
}  // namespace godwit::test
