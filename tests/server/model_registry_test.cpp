#include "server/core/model_registry.hpp"

#include <future>

#include <gmock/gmock.h>

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "server/ai00/config.hpp"
#include "server/core/uuid.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::server {
namespace {
using test::fails_with;

ModelSettings demo(std::string name, std::function<void()> before = [] {}) {
  return {.name = std::move(name), .make = [before = std::move(before)](const std::string&) {
            before();
            return Model("demo", {.device = "cpu", .threads = 1});
          }};
}

class Registry : public testing::Test {
 protected:
  std::future<void> load(ModelSettings settings) {
    auto done = std::make_shared<std::promise<void>>();
    models.load(std::move(settings), [done](const std::exception_ptr& failure) {
      failure ? done->set_exception(failure) : done->set_value();
    });
    return done->get_future();
  }

  std::string served() { return models.find().served->settings().name; }

  /// Fails as a device would that has room for one model.
  void need_all_memory() const {
    if (models.peek()) fail(ErrorCode::OutOfMemory, "full");
  }

  Settings server_settings;
  ModelRegistry models{server_settings};
};

TEST_F(Registry, SaysAtOnceThatItIsLoading) {
  std::promise<void> go;
  auto loaded = load(demo("a", [&] { go.get_future().wait(); }));
  EXPECT_TRUE(fails_with([&] { return models.find(); }, ErrorCode::Busy, {"still loading"}));
  go.set_value();
  loaded.get();
  EXPECT_EQ(served(), "a");
}

TEST_F(Registry, ReportsAFailedLoad) {
  EXPECT_TRUE(fails_with([&] { load({.name = "./absent.st"}).get(); }, ErrorCode::NotFound,
                         {"./absent.st does not exist"}));
  EXPECT_TRUE(fails_with([&] { return models.find(); }, ErrorCode::Busy, {"failed to load"}));
}

TEST_F(Registry, NewRequestsGetTheNewModelWhileTheOldOneDrains) {
  load(demo("a")).get();
  std::shared_ptr<ServedModel> old = models.find().served;
  auto loaded = load(demo("b"));
  while (served() == "a") std::this_thread::yield();
  EXPECT_EQ(loaded.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  const Request request{.prompt = "The", .max_tokens = 3, .ignore_end_of_text = true};
  EXPECT_EQ(old->submit(request).collect().outcome.reason, FinishReason::Length);

  const std::weak_ptr<ServedModel> gone = std::exchange(old, nullptr);
  loaded.get();
  EXPECT_TRUE(gone.expired());
}

TEST_F(Registry, ALoadDoesNotWaitForRequestsOfTheNewModel) {
  load(demo("a")).get();
  std::shared_ptr<ServedModel> old = models.find().served;
  auto loaded = load(demo("b"));
  while (served() == "a") std::this_thread::yield();
  const std::shared_ptr<ServedModel> early = models.find().served;
  old.reset();
  loaded.get();
  EXPECT_EQ(models.find().served, early);
}

TEST_F(Registry, TheNewEngineEndsWithItsOwnSizes) {
  load(demo("a")).get();
  ModelSettings next = demo("b");
  next.engine.device_cache_bytes = 64 << 20;
  load(next).get();
  EXPECT_EQ(models.find().served->stats().device_cache_budget, 64U << 20);
}

TEST_F(Registry, ModelsThatDoNotFitTogetherTakeTurns) {
  load(demo("a")).get();
  load(demo("b", [&] { need_all_memory(); })).get();
  EXPECT_EQ(served(), "b");
}

TEST_F(Registry, TheOldModelComesBackIfItMadeRoomInVain) {
  load(demo("a")).get();
  const std::shared_ptr<StateRegistry> states = models.find().served->states();
  const auto damaged = [&] {
    need_all_memory();
    fail(ErrorCode::BadFormat, "damaged");
  };
  EXPECT_TRUE(
      fails_with([&] { load(demo("b", damaged)).get(); }, ErrorCode::BadFormat, {"damaged"}));
  EXPECT_EQ(served(), "a");
  EXPECT_EQ(models.find().served->states(), states);
}

/// The CPU under a GPU's name, which counts the bytes that it is given.
struct PretendGpu final : Device {
  std::shared_ptr<Device> cpu = open_device({"cpu", 1});
  DeviceInfo described{"pretend:0", DeviceKind::DiscreteGpu};
  std::int64_t bytes = 0;

  [[nodiscard]] const DeviceInfo& info() const override { return described; }
  [[nodiscard]] std::uint64_t available_memory() const override { return cpu->available_memory(); }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    bytes += spec.bytes();
    return cpu->allocate(spec);
  }
  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return cpu->bind(program, std::move(weights), capacity);
  }
};

TEST(EmbedDevice, MovesTheTableAndKeepsTheAnswers) {
  const test::TemporaryFolder folder;
  const ModelSource source = open_model("demo");
  const auto bytes_on_gpu = [&](const std::string& place) {
    test::write_file(folder / "Config.toml", "model.embed_device = '" + place + "'");
    ModelSettings settings = ai00::read_config(folder / "Config.toml", {}).model;
    settings.engine.device_cache_bytes = settings.engine.host_cache_bytes = 4 << 20;
    const auto gpu = std::make_shared<PretendGpu>();
    Engine engine(assemble_model(source, load_onto(gpu, source.checkpoint, settings.options),
                                 byte_tokenizer(), settings.options),
                  settings.engine);
    const Request request{
        .prompt = "A computer is", .sampling = {.temperature = 0}, .max_tokens = 10, .n = 2};
    for (int round = 0; round < 2; ++round)
      EXPECT_EQ(engine.run(request).answers.back().text, " a machine");
    return gpu->bytes;
  };
  const ModelInfo info = define_model(source.checkpoint).info;
  EXPECT_GE(bytes_on_gpu("Gpu") - bytes_on_gpu("Cpu"), 2 * info.vocabulary * info.width);
}

TEST(StateRegistry, KeepsTheLatestUsedOfTheClientsStates) {
  const Model model("demo", {.device = "cpu", .threads = 1});
  const ModelState state = model.make_state(blank_state(model.parts().model.definition.program));
  StateRegistry states(2);
  const std::string own = "6a9c60a4-0f4c-40b1-a31f-987f73e20315";
  configure_state(states, {"6A9C60A40F4C40B1A31F987F73E20315", "own", state}, false);
  EXPECT_FALSE(states.resolve(state_by_id(kNilUuid)));
  EXPECT_FALSE(states.add_evictable({own, "", state}));
  for (const char* id : {"a", "b"}) EXPECT_TRUE(states.add_evictable({id, "", state}));
  EXPECT_TRUE(states.resolve("a"));
  EXPECT_TRUE(states.add_evictable({"c", "", state}));
  EXPECT_TRUE(states.resolve("a"));
  EXPECT_TRUE(fails_with([&] { return states.resolve("b"); }, ErrorCode::NotFound, {"\"b\""}));
  EXPECT_TRUE(states.resolve(state_by_id("{" + own + "}")));
}

}  // namespace
}  // namespace godwit::server
