// Models that load on demand, on a device with room for a set number of them.

#include <future>

#include <gmock/gmock.h>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "server/core/model_registry.hpp"

namespace godwit::server {
namespace {
using testing::ElementsAre;
using Served = std::shared_ptr<ServedModel>;

class ManyModels : public testing::Test {
 protected:
  void start(int max_loaded) {
    settings.model = described("a");
    for (const char* id : {"b", "c", "d"}) settings.further_models.push_back(described(id));
    settings.max_loaded = max_loaded;
    models.emplace(settings);
    std::promise<void> done;
    models->load(settings.model, [&](const std::exception_ptr&) { done.set_value(); });
    done.get_future().wait();
  }

  /// As a request does: it asks, and waits if it has to.
  std::future<Served> ask(const std::string& id) {
    const auto result = std::make_shared<std::promise<Served>>();
    try {
      result->set_value(models->find(id).served);
    } catch (const NotLoaded& absent) {
      const auto wake = [result](const Served& model, const std::exception_ptr& failure) {
        failure ? result->set_exception(failure) : result->set_value(model);
      };
      models->await(absent.id, {[this] { return still_waiting.load(); }, wake});
    }
    return result->get_future();
  }

  /// Returns once nothing holds the model.
  void use(const std::string& id) {
    const std::weak_ptr<ServedModel> model = ask(id).get();
    while (model.use_count() > 1) std::this_thread::yield();
  }

  std::vector<std::string> loaded() {
    std::vector<std::string> ids;
    for (const Offer& offer : models->catalog().list()) {
      if (models->peek(offer->id)) ids.push_back(offer->id);
    }
    return ids;
  }

  static bool is_pending(const std::future<Served>& request) {
    return request.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout;
  }

  std::atomic<int> room = 4, in_memory = 0;
  std::atomic<bool> still_waiting = true;
  std::function<void(const std::string&)> before_load = [](const std::string&) {};
  Settings settings;
  std::optional<ModelRegistry> models;

 private:
  ModelSettings described(const std::string& id) {
    ModelSettings model;
    model.id = id;
    model.make = [this, id](const std::string&) {
      before_load(id);
      if (in_memory >= room) fail(ErrorCode::OutOfMemory, "/secret/path does not fit");
      auto parts = std::make_unique<Model::Parts>(demo_.parts());
      parts->name = id;
      ++in_memory;
      return Model({parts.release(), [this](const Model::Parts* freed) {
                      std::default_delete<const Model::Parts>()(freed);
                      --in_memory;
                    }});
    };
    return model;
  }

  const Model demo_{"demo", {.device = "cpu", .threads = 1}};
};

TEST_F(ManyModels, BeyondTheLimitTheLeastRecentlyUsedGoes) {
  start(3);
  EXPECT_THAT(loaded(), ElementsAre("a"));
  for (const char* id : {"b", "c", "a", "d"}) use(id);
  EXPECT_THAT(loaded(), ElementsAre("a", "c", "d"));
  EXPECT_EQ(in_memory, 3);
}

TEST_F(ManyModels, BeyondTheMemoryTheLeastRecentlyUsedIdleOneGoes) {
  room = 2;
  start(4);
  const Served in_use = ask("a").get();
  for (const char* id : {"b", "c"}) use(id);
  EXPECT_THAT(loaded(), ElementsAre("a", "c"));
  EXPECT_EQ(models->stats().evictions, 1);
}

TEST_F(ManyModels, ALoadWaitsForAModelInUse) {
  room = 1;
  start(4);
  Served in_use = ask("a").get();
  std::future<Served> waiting = ask("b");
  EXPECT_TRUE(is_pending(waiting));
  EXPECT_EQ(ask("a").get(), in_use);
  in_use.reset();
  EXPECT_EQ(waiting.get()->model().name(), "b");
  EXPECT_NO_THROW(models->check_ready());
  EXPECT_EQ(ask("").wait_for(std::chrono::seconds(60)), std::future_status::ready);
}

TEST_F(ManyModels, AModelThatIsNeverIdleYieldsItsTurn) {
  start(1);
  Served in_use = ask("a").get();
  std::future<Served> waiting = ask("b");
  std::future<Served> later = ask("a");
  while (!is_pending(later)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    later = ask("a");
  }
  EXPECT_THAT(loaded(), ElementsAre("a"));
  in_use.reset();
  EXPECT_EQ(waiting.get()->model().name(), "b");
  EXPECT_EQ(later.get()->model().name(), "a");
}

TEST_F(ManyModels, ALoadThatNobodyAwaitsEvictsNothing) {
  start(1);
  const Served in_use = ask("a").get();
  std::future<Served> waiting = ask("b");
  EXPECT_TRUE(is_pending(waiting));
  still_waiting = false;
  EXPECT_EQ(waiting.get(), nullptr);
  EXPECT_THAT(loaded(), ElementsAre("a"));
}

TEST_F(ManyModels, OthersServeDuringALoadAndOutliveItsFailure) {
  start(4);
  std::promise<void> go;
  before_load = [&](const std::string&) {
    go.get_future().wait();
    fail(ErrorCode::BadFormat, "/secret/path is damaged");
  };
  std::array requests{ask("b"), ask("b")};
  const Request request{.prompt = "The", .max_tokens = 3, .ignore_end_of_text = true};
  EXPECT_EQ(ask("a").get()->submit(request).collect().outcome.reason, FinishReason::Length);
  go.set_value();
  for (std::future<Served>& failed : requests) {
    EXPECT_THAT([&] { failed.get(); }, testing::ThrowsMessage<http::Refusal>(testing::AllOf(
                                           testing::HasSubstr("failed to load"),
                                           testing::Not(testing::HasSubstr("secret")))));
  }
  before_load = [](const std::string&) {};
  use("b");
  EXPECT_THAT(loaded(), ElementsAre("a", "b"));
}

TEST_F(ManyModels, NamedStatesAndCountsOutlastAnEviction) {
  start(1);
  const std::shared_ptr<StateRegistry> states = ask("a").get()->states();
  ask("a").get()->submit({.prompt = "The", .max_tokens = 3, .ignore_end_of_text = true}).collect();
  use("b");
  EXPECT_EQ(models->stats().engines.generated_tokens, 3);
  EXPECT_EQ(ask("a").get()->states(), states);
}

}  // namespace
}  // namespace godwit::server
