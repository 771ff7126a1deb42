#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <random>
#include <thread>

#include <fmt/core.h>

#include "godwit/engine.hpp"

// What a shared cache saves and costs. No engine here has a cache of its own, so each turn of a
// conversation is as if it had come to another replica.

namespace godwit {

inline Tokens fresh_tokens(const Model& model, int count) {
  static std::mt19937 random{std::random_device()()};  // An earlier run's states must not serve.
  Tokens tokens(count);
  for (std::int32_t& token : tokens)
    token = static_cast<std::int32_t>(1 + random() % (model.info().vocabulary - 1));
  return tokens;
}

inline EngineOptions replica_options(int batch, const std::string& address) {
  return {.max_batch = batch,
          .device_cache_bytes = 0,
          .host_cache_bytes = 0,
          .shared_cache = {.address = address, .timeout_seconds = 5}};
}

/// The time to the first token of a turn that adds 8 tokens to a history.
inline void measure_first_tokens(const Model& model, const std::string& address, int longest) {
  constexpr int kRounds = 5;
  EngineOptions options = replica_options(1, address);
  options.shared_cache.least_tokens = 16;
  Engine sharing(model, options), alone(model, replica_options(1, ""));
  for (int length = 16; length <= longest; length *= 4) {
    std::vector<double> fetched, read;
    for (int round = 0; round < kRounds; ++round) {
      Tokens prompt = fresh_tokens(model, length);
      const std::int64_t writes = sharing.stats().shared.writes;
      sharing.run({.prompt = prompt, .max_tokens = 1});
      while (sharing.stats().shared.writes == writes) {
        if (sharing.stats().shared.failures > 0) throw std::runtime_error("the store failed\n");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      prompt.resize(length + 8, 1);
      const auto milliseconds = [&](Engine& engine, int cached) {
        const Outcome outcome = engine.run({.prompt = prompt, .max_tokens = 1}).outcome;
        if (outcome.usage.cached_tokens != cached) throw std::runtime_error("a state was missed\n");
        return 1000 * (outcome.timings.queued + outcome.timings.prompt);
      };
      fetched.push_back(milliseconds(sharing, length));
      read.push_back(milliseconds(alone, 0));
    }
    std::ranges::sort(fetched);
    std::ranges::sort(read);
    fmt::print("history of {}: first token after {:.1f} ms if fetched, {:.1f} ms if read\n", length,
               fetched[kRounds / 2], read[kRounds / 2]);
  }
}

/// Conversations that never rest: each turn adds 64 tokens, and gets 128 to 384.
inline void measure_turns(const Model& model, const std::string& address, int batch, int history) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kCounted(10);
  Engine engine(model, replica_options(batch, address));
  std::deque<std::pair<Tokens, Generation>> open;
  int started = 0;
  const auto say = [&](Tokens prompt) {
    const Tokens news = fresh_tokens(model, 64);
    prompt.insert(prompt.end(), news.begin(), news.end());
    Generation answer = engine.submit(
        {.prompt = prompt, .max_tokens = 128 + started++ * 97 % 257, .ignore_end_of_text = true});
    open.emplace_back(std::move(prompt), std::move(answer));
  };
  for (int n = 0; n < batch; ++n) say(fresh_tokens(model, history));

  // The count starts once the first turns, which nothing can have cached, are over.
  std::optional<std::pair<Clock::time_point, EngineStats>> start;
  for (int turns = 0; !start || Clock::now() < start->first + kCounted;) {
    for (std::size_t left = open.size(); left > 0; --left) {
      auto [tokens, answer] = std::move(open.front());
      open.pop_front();
      bool over = false;
      while (const std::optional<Event> event = answer.poll()) {
        const auto* piece = std::get_if<Piece>(&*event);
        if (piece != nullptr && piece->token) tokens.push_back(piece->token->token);
        over = std::holds_alternative<Outcome>(*event);
      }
      over ? say(std::move(tokens)) : void(open.emplace_back(std::move(tokens), std::move(answer)));
      if (over && ++turns == batch) start = {Clock::now(), engine.stats()};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  const EngineStats before = start->second, after = engine.stats();
  const auto rate = [&](std::int64_t from, std::int64_t to) {
    return static_cast<double>(to - from) / kCounted.count();
  };
  fmt::print(
      "{} conversations of {} tokens, {}; each second: {:.0f} tokens generated, {:.0f} read, "
      "{:.0f} states fetched, {:.0f} missed, {:.0f} written, {:.0f} dropped\n",
      batch, history, address.empty() ? "read again" : "fetched",
      rate(before.generated_tokens, after.generated_tokens),
      rate(before.read_tokens, after.read_tokens), rate(before.shared.hits, after.shared.hits),
      rate(before.shared.misses, after.shared.misses),
      rate(before.shared.writes, after.shared.writes),
      rate(before.shared.dropped_writes, after.shared.dropped_writes));
}

inline void measure_sharing(const Model& model, const std::string& address) {
  const bool on_cpu = model.device().kind == DeviceKind::Cpu;
  measure_first_tokens(model, address, on_cpu ? 256 : 16384);
  if (on_cpu) return;
  for (const std::string& each : {address, std::string()}) measure_turns(model, each, 128, 4096);
}

}  // namespace godwit
