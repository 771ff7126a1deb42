// Embedders, rerankers and RWKV-7a in the scheduler. tests/server compares them with their
// packages.

#include <gmock/gmock.h>

#include "engine/rig.hpp"
#include "model/random_checkpoint.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Embeddings);

using EmbeddingHead = EmbeddingOptions::Head;
constexpr TokenId kLastToken = 255;

LanguageModel random_language(const ModelInfo& info, std::shared_ptr<Device> device,
                              const LoadOptions& options) {
  return {load_model(random_checkpoint({"small", info, 0.3}, 1), std::move(device), options),
          byte_tokenizer(), Fingerprint("small"), ChatTemplate::world()};
}

LanguageModel small_embedder(std::shared_ptr<Device> device = one_cpu_thread(),
                             const LoadOptions& options = {Precision::Fp32}) {
  return random_language({7, 256, 3, 128, 64, 192, {16, 24, 8, 32}, true, 2}, std::move(device),
                         options);
}

std::string letters(int count, std::uint64_t seed) {
  std::string text;
  for (const TokenId letter : random_tokens(count, 26, seed))
    text += static_cast<char>('a' + letter);
  return text;
}

std::vector<float> vector_or_score(Result result) {
  result.check();
  const Ended& end = *result.answers.at(0).end;
  return end.relevance ? std::vector{*end.relevance} : end.embedding;
}

/// Submits them all at once, and compares each with what it gives alone on the CPU.
void expect_as_alone(Rig& rig, const LanguageModel& exact, const std::vector<Request>& requests,
                     double limit, Gate* gate = nullptr) {
  std::vector<Generation> running;
  running.reserve(requests.size());
  for (const Request& request : requests) running.push_back(rig.submit(request));
  if (gate != nullptr) gate->open();
  for (std::size_t i = 0; i < requests.size(); ++i) {
    Result result = running[i].collect();
    if (generates(requests[i])) {
      EXPECT_EQ(ids_of(result.answers.at(0)), ids_of(run_alone(exact, requests[i]).answers[0]));
    } else {
      EXPECT_TRUE(all_near(vector_or_score(std::move(result)),
                           vector_or_score(run_alone(exact, requests[i])), limit))
          << "request " << i;
    }
  }
}

/// Of several tenants, so that they preempt one another, and with prefixes in common.
std::vector<Request> embedder_requests() {
  std::vector<Request> requests;
  for (int n = 0; n < 12; ++n) {
    Request& request = requests.emplace_back(Request{.tenant = std::to_string(n / 5)});
    if (n % 2 == 0) {
      request.prompt = letters(n % 4 == 0 ? 40 : 0, 0) + letters(n + 1, n);
      request.embedding = {.head = static_cast<EmbeddingHead>(n % 3)};
    } else {
      request.prompt = letters(9 * (n % 3), n % 3);
      request.query = letters(n, n);
    }
  }
  return requests;
}

TEST_P(Embeddings, NeitherAVectorNorAScoreDependsOnTheBatch) {
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    const LanguageModel language = small_embedder(device(), {precision});
    for (const bool look_ahead : {false, true}) {
      Rig rig(language, {.slots = 3,
                         .chunk_size = 32,
                         .device_snapshots = 4,
                         .look_ahead = look_ahead,
                         .turn = 2});
      expect_as_alone(rig, small_embedder(), embedder_requests(), Tolerance::of(precision).logits);
    }
  }
}

TEST_P(Embeddings, AnEmbedderMayBeSplitBelowTheLayersThatItsRerankerReads) {
  const auto split = [&](int device_layers) {
    return small_embedder(
        device(),
        {.precision = Precision::Fp32, .host = one_cpu_thread(), .device_layers = device_layers});
  };
  Rig rig(split(2), {.chunk_size = 32});
  expect_as_alone(rig, small_embedder(), embedder_requests(), 2e-4);
  EXPECT_TRUE(
      fails_with([&] { split(1); }, ErrorCode::Unsupported, {"last 2 layers", "--gpu-layers"}));
}

TEST_P(Embeddings, OfAnyLayerShareTheStepsOfGeneration) {
  using enum EmbeddingOptions::Pooling;
  std::vector<Request> requests{greedy(prompt_of(5, 0), 40)};
  for (int n = 0; n < 8; ++n) {
    requests.push_back(
        {.prompt = prompt_of(1 + 6 * n, n), .embedding = {{n % 2, n % 4 < 2 ? Last : Mean}}});
  }
  Gate gate;
  Rig rig(tiny_language({gate.hook()}, device()), {.slots = 9});
  expect_as_alone(rig, tiny_language(), requests, 2e-4, &gate);
  EXPECT_LE(rig.stats().steps, 42);
}

TEST_P(Embeddings, OfRwkv7aAreTheSameWithItsTablesOnTheHost) {
  const ModelInfo info{7, 256, 2, 128, 64, 192, {16, 24, 8, 32, 0, 32}};
  const std::vector<Request> requests{{.prompt = letters(40, 1), .embedding = {{0}}},
                                      {.prompt = letters(3, 2), .embedding = {{1}}},
                                      greedy(letters(20, 3), 8)};
  const LanguageModel exact = random_language(info, one_cpu_thread(), {Precision::Fp32});
  for (const bool on_host : {false, true}) {
    Rig rig(random_language(
        info, device(),
        {.precision = Precision::Fp32, .host = on_host ? one_cpu_thread() : nullptr}));
    expect_as_alone(rig, exact, requests, 2e-4);
  }
}

TEST(Reranking, ASecondQueryReadsOnlyItself) {
  Rig rig(small_embedder(), {.chunk_size = 64});
  const std::string document = letters(300, 1);
  rig.run({.prompt = document, .query = "first"});
  const std::int64_t before = rig.stats().read_tokens;
  const Request second{.prompt = document, .query = "second"};
  EXPECT_TRUE(all_near(vector_or_score(rig.run(second)),
                       vector_or_score(run_alone(small_embedder(), second)), 1e-5));
  EXPECT_EQ(rig.stats().read_tokens - before, std::ssize(std::string_view("Query: second")) + 1);
  EXPECT_EQ(rig.stats().snapshots, 1);
}

TEST(EmbeddingPlans, AnEmbeddedTextUsesTheCacheAndDoesNotFillIt) {
  Rig rig(tiny_language());
  const Tokens opening = prompt_of(50, 1);
  rig.run({.prompt = opening, .max_tokens = 0});
  const Request request{.prompt = opening + prompt_of(9, 2), .embedding = EmbeddingOptions()};
  const Result result = rig.run(request);
  EXPECT_EQ(result.outcome.usage.cached_tokens, 50);
  EXPECT_TRUE(all_near(vector_or_score(result),
                       vector_or_score(run_alone(tiny_language(), request)), 1e-4));
  EXPECT_EQ(rig.stats().snapshots, 1);
}

TEST(EmbeddingPlans, EndTokensStandWhereTheReferencePutsThem) {
  const auto ends = [](Tokens text) {
    std::vector<std::size_t> places;
    const ModelInfo info{.vocabulary = 256, .embedder = true};
    for (const auto span : plan_embedding({}, info, text).pooled) places.push_back(span.first);
    EXPECT_EQ(places.back(), text.size() - 1);
    return places;
  };
  using testing::ElementsAre;
  EXPECT_THAT(ends(Tokens(3)), ElementsAre(3, 7, 11, 15));
  EXPECT_THAT(ends(Tokens(511)), ElementsAre(511, 1023, 1535, 2047));
  EXPECT_THAT(ends(Tokens(512)), ElementsAre(128, 257, 386, 515));
  EXPECT_THAT(ends(Tokens(513)), ElementsAre(129, 259, 389, 516));
  EXPECT_THAT(ends(Tokens(2048)), ElementsAre(512, 1025, 1538, 2051));
  EXPECT_THAT(ends(Tokens(2049)), ElementsAre(257, 515, 773, 1028, 1285, 1542, 1799, 2056));
  EXPECT_THAT(ends({1, kLastToken, 2, kLastToken}), ElementsAre(1, 3));
}

TEST(EmbeddingPlans, WhatAModelCannotDoIsRefusedWithTheCause) {
  const auto refuses = [](const LanguageModel& language, const Request& request, ErrorCode code,
                          const char* cause) {
    return fails_with([&] { prepare_request(request, language, {}); }, code, {cause});
  };
  using enum ErrorCode;
  const LanguageModel embedder = small_embedder();
  EXPECT_TRUE(refuses(embedder, greedy("a", 1), Unsupported, "no output matrix"));
  EXPECT_TRUE(refuses(embedder, {.prompt = "a", .candidates = {"b"}}, Unsupported, "embedder"));
  EXPECT_TRUE(refuses(embedder, {.prompt = "a", .embedding = {{0}}}, InvalidArgument, "layer"));
  EXPECT_TRUE(refuses(embedder, {.prompt = Tokens{1}, .query = "a"}, InvalidArgument, "a text"));
  EXPECT_TRUE(
      refuses(tiny_language(), {.prompt = "a", .query = "a"}, InvalidArgument, "--reranker"));
  EXPECT_TRUE(refuses(tiny_language(),
                      {.prompt = "a", .embedding = {{.head = EmbeddingHead::Similarity}}},
                      InvalidArgument, "no trained heads"));
  Runtime runtime(embedder.model, {});
  EXPECT_TRUE(fails_with([&] { run_all(runtime, {{sequence_of(0, Tokens{1})}}); }, Unsupported,
                         {"embedder"}));
}

}  // namespace
}  // namespace godwit::test
