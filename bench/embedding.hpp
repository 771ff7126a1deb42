#pragma once

// The `embedding` part of bench_engine.

#include <chrono>
#include <deque>

#include <fmt/core.h>

#include "api/model_parts.hpp"
#include "base/random.hpp"
#include "engine/speed.hpp"
#include "godwit/engine.hpp"

namespace godwit {

/// Random words that make exactly so many tokens.
inline std::string text_of_length(const Model& model, std::size_t tokens, Random& random) {
  std::string text;
  for (std::size_t words = 0; words < tokens;) {
    const std::array token{static_cast<TokenId>(20000 + random.next() % 40000)};
    const std::string word = model.detokenize(token);
    const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
    if (!word.starts_with(' ') || !std::ranges::all_of(word.substr(1), is_letter)) continue;
    text += word;
    ++words;
  }
  return text;
}

/// Keeps so many requests open, and returns how many end in a second.
inline double request_rate(Engine& engine, std::size_t count, std::size_t open,
                           const std::function<Request(std::size_t)>& request) {
  const auto start = std::chrono::steady_clock::now();
  std::deque<Generation> running;
  for (std::size_t n = 0; n < count || !running.empty();) {
    for (; n < count && running.size() < open; ++n) running.push_back(engine.submit(request(n)));
    running.front().collect().check();
    running.pop_front();
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return static_cast<double>(count) / time.count();
}

/// Tokenising is included. `plain` is a language model of the embedder's size.
inline void measure_embedding(const Model& embedder, const Model& plain) {
  constexpr int kTextTokens = 512, kDocumentTokens = 1024, kQueryTokens = 64;
  const std::size_t count = embedder.device().kind == DeviceKind::Cpu ? 4 : 512;
  const std::size_t open = std::min<std::size_t>(count, 128);
  Random random(1);
  const auto texts_of = [&](std::size_t number, int tokens) {
    std::vector<std::string> texts(number);
    for (std::string& text : texts) text = text_of_length(embedder, tokens, random);
    return texts;
  };
  Engine engine(embedder);
  const int chunk = engine.stats().chunk_size;
  const Cell cell{std::max(chunk / kTextTokens, 1), kTextTokens};
  const double bare =
      measure_speed(plain.parts().model, cell, {chunk, chunk, chunk}, 1).tokens_per_second();
  fmt::print("bench {}: {:.0f} tokens/s\n", cell.name(), bare);

  for (const char* round : {"first", "second", "third"}) {
    const std::vector<std::string> texts = texts_of(4 * count, kTextTokens);
    const double rate = request_rate(engine, texts.size(), open, [&](std::size_t n) {
      return Request{.prompt = texts[n], .embedding = EmbeddingOptions()};
    });
    fmt::print("embedding, {} round: {:.0f} texts/s, {:.0f} tokens/s, {:.1f}% of bench\n", round,
               rate, rate * kTextTokens, 100 * rate * kTextTokens / bare);
  }

  const std::vector<std::string> documents = texts_of(count, kDocumentTokens);
  for (const std::size_t repeats : {1, 8, 8}) {
    const std::vector<std::string> queries = texts_of(repeats, kQueryTokens);
    const std::int64_t before = engine.stats().read_tokens;
    const double rate = request_rate(engine, repeats * count, open, [&](std::size_t n) {
      return Request{.prompt = documents[n % count], .query = queries[n / count]};
    });
    fmt::print("reranking: {:.0f} pairs/s, reading {} tokens a pair\n", rate,
               (engine.stats().read_tokens - before) / static_cast<std::int64_t>(repeats * count));
  }
}

}  // namespace godwit
