#include <algorithm>
#include <thread>

#include <gmock/gmock.h>

#include "godwit/godwit.h"
#include "support/files.hpp"

namespace godwit::test {
namespace {

using testing::HasSubstr;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Calls a function whose last argument takes a new handle.
template <class T>
Owned<T> make(void (*free)(T*), const auto& function, auto... arguments) {
  T* handle = nullptr;
  if (function(arguments..., &handle) != GODWIT_OK) throw std::runtime_error(godwit_last_error());
  return {handle, free};
}

/// Reads to the end.
std::pair<std::string, godwit_event> read_all(godwit_stream* stream) {
  std::string text;
  for (const godwit_event* event = nullptr;; text.append(event->text, event->text_length)) {
    if (godwit_stream_next(stream, &event) != GODWIT_OK)
      throw std::runtime_error(godwit_last_error());
    if (event->finish != GODWIT_RUNNING) return {text, *event};
  }
}

class C : public testing::Test {
 protected:
  static Owned<godwit_model> load() {
    godwit_model_options options = GODWIT_MODEL_OPTIONS_INIT;
    options.device = "cpu";
    options.threads = 1;
    return make(godwit_model_free, godwit_model_load, "demo", &options);
  }
  C() {
    request.prompt = "A computer is";
    request.temperature = 0;
    request.max_tokens = 10;
  }

  Owned<godwit_stream> start() {
    return make(godwit_stream_free, godwit_generate, engine.get(), &request);
  }
  Owned<godwit_session> session() {
    return make(godwit_session_free, godwit_session_new, model.get());
  }
  static std::vector<float> step(const Owned<godwit_session>& session, std::string_view text) {
    const std::vector<std::int32_t> tokens(text.begin(), text.end());
    std::vector<float> logits(256);
    EXPECT_EQ(godwit_session_step(session.get(), tokens.data(), tokens.size(), logits.data(), 256),
              GODWIT_OK);
    return logits;
  }

  Owned<godwit_model> model = load();
  Owned<godwit_engine> engine = make(godwit_engine_free, godwit_engine_new, model.get(), nullptr);
  godwit_request request = GODWIT_REQUEST_INIT;
};

TEST_F(C, OptionsFromBeforeInt6AreReadUpToTheirSize) {
  const auto logits = [](std::size_t size) {
    godwit_model_options options = GODWIT_MODEL_OPTIONS_INIT;
    options.size = size;
    options.device = "cpu";
    options.int6_layers = GODWIT_ALL_LAYERS;
    const auto loaded = make(godwit_model_free, godwit_model_load, "demo", &options);
    return step(make(godwit_session_free, godwit_session_new, loaded.get()), "A bird");
  };
  const std::vector<float> plain = step(session(), "A bird");
  EXPECT_EQ(logits(offsetof(godwit_model_options, draft)), plain);
  EXPECT_NE(logits(sizeof(godwit_model_options)), plain);
}

TEST_F(C, TokenizesIntoABufferOrSaysWhatItNeeds) {
  EXPECT_STREQ(godwit_model_get_info(model.get())->device, "cpu");
  std::size_t count = 0;
  EXPECT_EQ(godwit_tokenize(model.get(), "a\0b", 3, nullptr, 0, &count), GODWIT_ERROR_TOO_SMALL);
  std::vector<std::int32_t> tokens(count);
  EXPECT_EQ(godwit_tokenize(model.get(), "a\0b", 3, tokens.data(), count, &count), GODWIT_OK);
  EXPECT_THAT(tokens, testing::ElementsAre('a', 0, 'b'));
  std::string text = "----";
  EXPECT_EQ(godwit_detokenize(model.get(), tokens.data(), 3, text.data(), 2, &count),
            GODWIT_ERROR_TOO_SMALL);
  EXPECT_EQ(text, "----");
  EXPECT_EQ(godwit_detokenize(model.get(), tokens.data(), 3, text.data(), 4, &count), GODWIT_OK);
  EXPECT_EQ(text, std::string("a\0b-", 4));
}

TEST_F(C, AStateGoesFromASessionThroughAFileAndItsValuesToAnother) {
  const TemporaryFolder folder;
  const std::string file = (folder / "a.state").string();
  const auto first = session(), second = session();
  const std::vector<float> opening = step(first, "A computer");
  auto state = make(godwit_state_free, godwit_session_get_state, first.get());
  ASSERT_EQ(godwit_state_save(model.get(), state.get(), file.c_str()), GODWIT_OK);
  state = make(godwit_state_free, godwit_state_load, model.get(), file.c_str());
  const float* values = nullptr;
  std::size_t count = 0;
  ASSERT_EQ(godwit_state_get_values(state.get(), &values, &count), GODWIT_OK);
  state = make(godwit_state_free, godwit_state_from_values, model.get(), values, count);

  ASSERT_EQ(godwit_session_set_state(second.get(), state.get()), GODWIT_OK);
  const std::vector<float> logits = step(second, " is a ");
  EXPECT_EQ(logits, step(first, " is a "));
  EXPECT_EQ(std::ranges::max_element(logits) - logits.begin(), 'm');
  ASSERT_EQ(godwit_session_set_state(second.get(), nullptr), GODWIT_OK);
  EXPECT_EQ(step(second, "A computer"), opening);
}

TEST_F(C, AStreamEndsWithItsUsageAndLeavesAStateToGoOnFrom) {
  request.keep_state = 1;
  const auto stream = start();
  const auto [text, end] = read_all(stream.get());
  EXPECT_EQ(text, " a machine");
  EXPECT_EQ(end.finish, GODWIT_FINISH_LENGTH);
  EXPECT_EQ(end.prompt_tokens, 13);
  EXPECT_EQ(end.generated_tokens, 10);
  EXPECT_EQ(read_all(stream.get()).second.finish, GODWIT_FINISH_LENGTH);

  const auto state = make(godwit_state_free, godwit_stream_get_state, stream.get());
  const char* stop = "ing";
  request.prompt = "";
  request.state = state.get();
  request.max_tokens = 50;
  request.stop = &stop;
  request.stop_count = 1;
  EXPECT_EQ(read_all(start().get()).first, " for perform");
}

TEST_F(C, ChatsAndGrammarsWork) {
  const godwit_message question{"user", "What is a computer?"};
  request.prompt = nullptr;
  request.messages = &question;
  request.message_count = 1;
  request.max_tokens = 100;
  EXPECT_THAT(read_all(start().get()).first, HasSubstr("a machine"));
  request.regex = "[0-9]{3}";
  const auto [text, end] = read_all(start().get());
  EXPECT_TRUE(text.size() == 3 && text.find_first_not_of("0123456789") == std::string::npos)
      << text;
  EXPECT_EQ(end.finish, GODWIT_FINISH_STOP);
}

TEST_F(C, APredictionIsCountedUnlessTheRequestIsOfTheFirstVersion) {
  request.prompt = "A computer is";
  const std::string answer = read_all(start().get()).first;
  request.prediction = answer.c_str();
  EXPECT_EQ(read_all(start().get()).second.accepted_prediction_tokens, 10);
  request.size = offsetof(godwit_request, prediction);
  const auto [text, end] = read_all(start().get());
  EXPECT_EQ(text, answer);
  EXPECT_EQ(end.accepted_prediction_tokens, 0);
}

TEST_F(C, SpeculationIsOnUnlessTurnedOffAndADraftIsLoadedByName) {
  const auto proposed = [&](const godwit_engine_options& options) {
    engine = make(godwit_engine_free, godwit_engine_new, model.get(), &options);
    return read_all(start().get()).second.proposed_tokens;
  };
  request.prompt = "A computer is";
  request.max_tokens = 50;
  const std::string answer = read_all(start().get()).first;
  request.prediction = answer.c_str();
  godwit_engine_options options = GODWIT_ENGINE_OPTIONS_INIT;
  EXPECT_GT(proposed(options), 0);
  options.speculate = 0;
  EXPECT_EQ(proposed(options), 0);

  godwit_model_options drafted = GODWIT_MODEL_OPTIONS_INIT;
  drafted.draft = "./absent.pth";
  godwit_model* none = nullptr;
  EXPECT_EQ(godwit_model_load("demo", &drafted, &none), GODWIT_ERROR_NOT_FOUND);
}

TEST_F(C, AStreamIsCancelledFromAnotherThreadOrByItsEnginesEnd) {
  request.max_tokens = 1 << 30;
  request.ignore_end_of_text = 1;
  const auto first = start(), second = start();
  model.reset();
  const std::jthread other([&] { godwit_stream_cancel(first.get()); });
  EXPECT_EQ(read_all(first.get()).second.finish, GODWIT_FINISH_CANCELLED);
  engine.reset();
  EXPECT_EQ(read_all(second.get()).second.finish, GODWIT_FINISH_CANCELLED);
}

TEST_F(C, AFailureOfTheSharedCacheIsToldAndFailsNoRequest) {
  const TemporaryFolder folder;
  write_file(folder / "file", "");
  const std::string address = (folder / "file/states").string();
  std::string told;
  godwit_engine_options options = GODWIT_ENGINE_OPTIONS_INIT;
  options.shared_cache = address.c_str();
  options.notify = [](void* text, const char* said) { *static_cast<std::string*>(text) = said; };
  options.notify_context = &told;
  engine = make(godwit_engine_free, godwit_engine_new, model.get(), &options);
  request.prompt = "The tide was high. A computer is";
  EXPECT_EQ(read_all(start().get()).first.size(), 10);
  engine.reset();  // It first tries its writes.
  EXPECT_THAT(told, HasSubstr("cannot make " + address));
}

TEST_F(C, AFailureHasACodeAndACauseAndLeavesItsOutputs) {
  godwit_model* none = nullptr;
  EXPECT_EQ(godwit_model_load("./absent.pth", nullptr, &none), GODWIT_ERROR_NOT_FOUND);
  EXPECT_THAT(godwit_last_error(), HasSubstr("absent.pth"));
  EXPECT_EQ(none, nullptr);
  std::jthread([] { EXPECT_STREQ(godwit_last_error(), ""); }).join();

  const auto refusal = [&](const std::function<void(godwit_request&)>& spoil) {
    godwit_request bad = request;
    spoil(bad);
    godwit_stream* stream = nullptr;
    EXPECT_EQ(godwit_generate(engine.get(), &bad, &stream), GODWIT_ERROR_INVALID_ARGUMENT);
    return godwit_last_error();
  };
  EXPECT_THAT(refusal([](auto& bad) { bad.size = 0; }), HasSubstr("INIT"));
  EXPECT_THAT(refusal([](auto& bad) { bad.prompt = nullptr; }), HasSubstr("exactly one"));
  EXPECT_THAT(refusal([](auto& bad) { bad.stop_count = 1; }), HasSubstr("`stop` is NULL"));
  EXPECT_THAT(refusal([](auto& bad) { bad.top_p = 2; }), HasSubstr("top_p"));
  EXPECT_THAT(refusal([](auto& bad) { bad.regex = bad.kbnf = "a"; }), HasSubstr("only one"));

  const std::int32_t token = 256;
  float logit = 0;
  EXPECT_EQ(godwit_session_step(session().get(), &token, 1, &logit, 1),
            GODWIT_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(godwit_last_error(), HasSubstr("`logits` holds 1"));
  EXPECT_EQ(godwit_session_step(nullptr, &token, 1, nullptr, 0), GODWIT_ERROR_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace godwit::test
