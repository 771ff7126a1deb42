// What the engine adds to the bare steps of `godwit bench`.
//
//   bench_engine DEVICE MODEL PART...
//
// MODEL is a shape of `godwit bench`, or a model's name. GODWIT_STATE_PRECISION may be fp16 or
// fp32. Each PART is one of:
//   a number   that many streams, in turn with the same cell of `godwit bench`
//   json:N     N streams held to JSON records, in turn with N free ones
//   worst:N    the same, with a schema that counts its items, so that its states never recur
//   turns      the second turn of a chat, after an opening of 4,000 tokens
//   shared:ADDRESS  fetching a state from a shared cache, against reading its tokens again
//   memory     memory over 100,000 generated tokens
//   embedding  embedding and reranking with the shape emb-MODEL, against the prefill of MODEL

#include "godwit/engine.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <limits>
#include <map>

#include <fmt/core.h>

#include "api/model_parts.hpp"
#include "base/system.hpp"
#include "embedding.hpp"
#include "engine/speed.hpp"
#include "godwit/grammar.hpp"
#include "process.hpp"
#include "sharing.hpp"

namespace godwit {
namespace {

using Clock = std::chrono::steady_clock;

Model open(const std::string& name, const ModelOptions& options) {
  const auto shape = std::ranges::find(released_shapes(), name, &ModelShape::name);
  return shape == released_shapes().end() ? Model(name, options) : random_model(*shape, options);
}

/// With every common stage of the sampler in use.
Request typical_request(int number, int max_tokens) {
  return {.prompt = fmt::format("{}. A rainbow is", number),
          .sampling = {.penalties = {0.3F, 0.3F}, .top_k = 128, .top_p = 0.9F, .seed = number},
          .max_tokens = max_tokens,
          .stop = {"\n\nUser:"},
          .ignore_end_of_text = true};
}

int tokens_in(const Event& event) {
  if (std::holds_alternative<Outcome>(event)) throw std::runtime_error("a stream ended\n");
  return std::holds_alternative<Piece>(event) ? 1 : 0;
}

/// Reads the streams in turn, and counts the tokens that arrive after all have begun.
double stream_speed(Engine& engine, int batch, double seconds,
                    const std::shared_ptr<const Constraint>& constraint = {},
                    const std::map<std::int32_t, float>& bias = {}) {
  std::vector<Generation> streams;
  streams.reserve(batch);
  for (int i = 0; i < batch; ++i) {
    Request request = typical_request(i, 1 << 30);
    request.constraint = constraint;
    request.sampling.bias = bias;
    streams.push_back(engine.submit(request));
  }
  const auto read_for = [&](double time) {
    const Clock::time_point start = Clock::now();
    for (CellSpeed speed;;) {
      // The last stream's event comes last in a step, so this thread sleeps once a step.
      speed.tokens += tokens_in(*streams.back().next());
      for (Generation& stream : streams) {
        while (const std::optional<Event> event = stream.poll()) speed.tokens += tokens_in(*event);
      }
      speed.seconds = std::chrono::duration<double>(Clock::now() - start).count();
      if (speed.seconds >= time && speed.tokens >= 4 * std::int64_t{batch}) return speed;
    }
  };
  read_for(seconds / 4);
  return read_for(seconds).tokens_per_second();
}

void compare(const Model& model, int batch) {
  const bool on_cpu = model.device().kind == DeviceKind::Cpu;
  const int rounds = on_cpu ? 7 : 1;  // A CPU's timings are noisy.
  Engine engine(model, {.max_batch = batch, .speculate = Speculation::Off});
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    const double bare =
        measure_speed(model.parts().model, {batch, 1}, {1, 1, 1}, 2).tokens_per_second();
    const double served = stream_speed(engine, batch, 2);
    ratios.push_back(served / bare);
    fmt::print("batch {}: bench {:.0f} tokens/s, engine {:.0f}, {:.1f}%\n", batch, bare, served,
               100 * ratios.back());
  }
  std::ranges::sort(ratios);
  if (rounds > 1) fmt::print("batch {}: median {:.1f}%\n", batch, 100 * ratios[rounds / 2]);
}

void compare_constrained(const Model& model, int batch, bool recurs) {
  constexpr int kRounds = 3;
  // Neither ends. No schema can say that without counting, so the usual case is a regex for the
  // same records, whose last byte is banned.
  const Grammar records =
      recurs ? Grammar::regex(R"(\[(\{"name": "[^"\\\x00-\x1f]{0,60}", "done": (true|false), )"
                              R"("age": \d\d?\}, )*\x7f)")
             : Grammar::json_schema(R"({"minItems": 1000000000, "items": {
      "properties": {"name": {"type": "string", "maxLength": 60}, "done": {"type": "boolean"},
                     "age": {"type": "integer", "minimum": 0, "maximum": 150}},
      "required": ["name", "done", "age"]}})");
  const std::map<std::int32_t, float> bias{
      {model.tokenize("\x7f").front(), -std::numeric_limits<float>::infinity()}};
  Engine engine(model, {.max_batch = batch, .speculate = Speculation::Off});
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    const double free = stream_speed(engine, batch, 1, {}, bias);
    const double held = stream_speed(engine, batch, 1, make_constraint(model, records), bias);
    ratios.push_back(held / free);
    fmt::print("batch {}: free {:.0f} tokens/s, JSON {:.0f}, {:.1f}%\n", batch, free, held,
               100 * ratios.back());
  }
  std::ranges::sort(ratios);
  fmt::print("batch {}: median {:.1f}%\n", batch, 100 * ratios[kRounds / 2]);
}

void turns(const Model& model) {
  std::string opening;
  for (int i = 0; model.tokenize(opening).size() < 4000; ++i)
    opening += fmt::format("Entry {} says that the tide was high. ", i);
  Engine engine(model, {.max_batch = 1});
  Chat chat{{{Role::User, opening}}};
  for (const int turn : {1, 2}) {
    const Result result =
        engine.run({.prompt = chat, .sampling = {.temperature = 0}, .max_tokens = 16});
    const Usage& usage = result.outcome.usage;
    fmt::print("turn {}: {} prompt tokens, {} read; first token after {:.1f} ms\n", turn,
               usage.prompt_tokens, usage.prompt_tokens - usage.cached_tokens,
               1000 * result.outcome.timings.prompt);
    chat.messages.push_back({Role::Assistant, result.answers[0].text});
    chat.messages.push_back({Role::User, "And then?"});
  }
}

/// Requests come and go, beside a cache small enough to be full from early on.
void memory(const Model& model) {
  constexpr int kBatch = 32;
  constexpr int kLength = 100;
  const LoadedModel& loaded = model.parts().model;
  const std::uint64_t cache = 16 * loaded.device->slot_footprint(loaded.definition.program);
  Engine engine(model,
                {.max_batch = kBatch, .device_cache_bytes = cache, .host_cache_bytes = cache});
  std::deque<Generation> open;
  for (int done = 0; done < 1000;) {
    while (open.size() < kBatch)
      open.push_back(engine.submit(typical_request(done + static_cast<int>(open.size()), kLength)));
    open.front().collect().check();
    open.pop_front();
    if (++done % 200 != 0) continue;
    fmt::print("{} tokens: {:.1f} MB of host memory", done * kLength,
               static_cast<double>(anonymous_bytes()) / 1e6);
    if (model.device().kind != DeviceKind::Cpu) {
      const auto used = model.device().memory - model.parts().model.device->available_memory();
      fmt::print(", {:.1f} MB on the device", static_cast<double>(used) / 1e6);
    }
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  using namespace godwit;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 3) {
    fmt::print(stderr,
               "usage: bench_engine DEVICE MODEL "
               "BATCH|json:BATCH|worst:BATCH|turns|shared:ADDRESS|memory|embedding...\n");
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A run that is cut off keeps what it has measured.
  ModelOptions options{.device = arguments[0]};
  if (const auto state = environment("GODWIT_STATE_PRECISION"))
    options.state_precision = *state == "fp16" ? Precision::Fp16 : Precision::Fp32;
  const Model model = open(arguments[1], options);
  for (const std::string& part : std::span(arguments).subspan(2)) {
    if (part == "turns") {
      turns(model);
    } else if (part.starts_with("json:") || part.starts_with("worst:")) {
      compare_constrained(model, std::stoi(part.substr(part.find(':') + 1)), part[0] == 'j');
    } else if (part.starts_with("shared:")) {
      measure_sharing(model, part.substr(part.find(':') + 1));
    } else if (part == "embedding") {
      measure_embedding(open("emb-" + arguments[1], options), model);
    } else if (part == "memory") {
      memory(model);
    } else {
      compare(model, std::stoi(part));
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
