// Speculative decoding beside plain decoding.
//
//   bench_speculation DEVICE MODEL[:int8] PART...
//
// MODEL is a shape of `godwit bench`, or a model's name. FOLDER is what bench/edits.py writes. Each
// PART is one of:
//   draft:SHAPE:RATE      cost: a draft of that shape, each guess forced to be accepted at RATE
//   edits:FOLDER[:COUNT]  cost: the model is forced to write each edited file after its original.
//                         COUNT limits that to so many evenly spaced passages of 64 tokens
//   acceptance:FOLDER     how often the look-up is right on those edits; it runs no model
//   unhelped:N            N streams of text in which short matches abound and predict nothing
//   chats                 the model's own answers, with nothing forced

#include <algorithm>
#include <chrono>
#include <cstdio>

#include <fmt/core.h>

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "base/file_source.hpp"
#include "base/random.hpp"
#include "engine/model_state.hpp"
#include "engine/speculation/lookup.hpp"
#include "forced_device.hpp"
#include "godwit/engine.hpp"
#include "godwit/grammar.hpp"
#include "runtime/state.hpp"
#include "text/text_file.hpp"

namespace godwit {
namespace {

const ModelShape* shape_named(const std::string& name) {
  const auto shape = std::ranges::find(released_shapes(), name, &ModelShape::name);
  return shape == released_shapes().end() ? nullptr : &*shape;
}

std::vector<std::string> fields_of(const std::string& text) {
  std::vector<std::string> fields(1);
  for (const char letter : text)
    letter == ':' ? void(fields.emplace_back()) : fields.back().push_back(letter);
  return fields;
}

Engine engine_of(const Model& model, Speculation speculate, int batch = 1) {
  return Engine(
      model,
      {.max_batch = batch, .device_cache_bytes = 0, .host_cache_bytes = 0, .speculate = speculate});
}

Model forced(const Model& model, const ForcedToken& next, std::optional<LoadedModel> draft = {}) {
  Model::Parts parts = model.parts();
  parts.model.device = std::make_shared<ForcedDevice>(parts.model.device, next);
  parts.draft = std::move(draft);
  return Model(std::make_shared<const Model::Parts>(std::move(parts)));
}

/// Counts decoding alone, which starts with an answer's first token.
struct Decoding {
  double tokens = 0, seconds = 0;

  Result add(Engine& engine, const Request& request) {
    Result result = engine.run(request);
    tokens += static_cast<double>(result.outcome.usage.generated_tokens - 1);
    seconds += result.outcome.timings.generation;
    return result;
  }
  [[nodiscard]] double speed() const { return tokens / seconds; }
};

void report(const std::string& label, double plain, double speculative, const EngineStats& stats) {
  fmt::print("{}: plain {:.1f} tokens/s, speculative {:.1f}, {:.3f}x; {} tokens in {} steps", label,
             plain, speculative, speculative / plain, stats.generated_tokens, stats.steps);
  stats.speculation.for_each_proposer([](const char* name, const ProposerStats& counts) {
    if (counts.proposed_tokens > 0)
      fmt::print("; {} {} of {} accepted", name, counts.accepted_tokens, counts.proposed_tokens);
  });
  fmt::print("\n");
}

Request greedy(Prompt prompt, int max_tokens) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = 0},
          .max_tokens = max_tokens,
          .ignore_end_of_text = true};
}

/// Enough tokens for a steady figure.
int long_answer(const Model& model) { return model.device().kind == DeviceKind::Cpu ? 64 : 256; }

void measure_draft(const Model& model, const std::string& shape, double rate) {
  if (shape_named(shape) == nullptr) throw std::runtime_error("no shape is named " + shape);
  Random random(1);
  const int vocabulary = model.info().vocabulary;
  const ForcedToken next = [&](std::optional<TokenId> guess) {
    if (guess && random.uniform() < rate) return *guess;
    return static_cast<TokenId>((guess.value_or(0) + 1 + random.next() % (vocabulary - 1)) %
                                vocabulary);
  };
  const Model drafted =
      forced(model, next,
             load_onto(model.parts().model.device,
                       random_checkpoint(*shape_named(shape), thread_count({})), {}));
  for (const bool samples : {false, true}) {
    Request request = greedy("A rainbow is", long_answer(model));
    if (samples) request.sampling = {.top_p = 0.9F};
    Engine off = engine_of(drafted, Speculation::Off), on = engine_of(drafted, Speculation::Auto);
    Decoding plain, speculative;
    plain.add(off, request);
    on.run(request);  // Prepares the step jobs.
    for (int i = 0; i < 8; ++i) speculative.add(on, request);
    report(fmt::format("draft {}, acceptance forced to {}, {}", shape, rate,
                       samples ? "top-p" : "greedy"),
           plain.speed(), speculative.speed(), on.stats());
  }
}

/// A prompt, and the answer that is to follow it.
struct Edit {
  Tokens before, after;
};

std::vector<Edit> read_edits(const Model& model, const std::filesystem::path& folder) {
  const auto read = [&](std::size_t number, const char* kind) {
    return model.tokenize(read_text(*file_source(folder / fmt::format("{}.{}", number, kind))));
  };
  std::vector<Edit> edits;
  do {
    edits.push_back({read(edits.size(), "before"), read(edits.size(), "after")});
  } while (std::filesystem::exists(folder / fmt::format("{}.before", edits.size())));
  return edits;
}

/// What precedes a passage in its file joins its prompt.
std::vector<Edit> passages_of(const std::vector<Edit>& edits, int count) {
  constexpr std::ptrdiff_t kLength = 65;  // The first token is not timed.
  std::ptrdiff_t total = 0;
  for (const Edit& edit : edits) total += std::ssize(edit.after);
  std::vector<Edit> passages;
  std::ptrdiff_t start = total / count / 2;
  for (const auto& [before, after] : edits) {
    for (; start < std::ssize(after); start += total / count) {
      const auto first = after.begin() + start;
      Edit& passage = passages.emplace_back(
          Edit{before, {first, first + std::min(kLength, after.end() - first)}});
      passage.before.insert(passage.before.end(), after.begin(), first);
    }
    start -= std::ssize(after);
  }
  return passages;
}

/// Replays the look-up, with up to `most` guesses in each step.
void measure_acceptance(const std::vector<Edit>& edits, std::initializer_list<int> lengths) {
  for (const int most : lengths) {
    std::int64_t generated = 0, steps = 0, accepted = 0;
    for (const auto& [before, after] : edits) {
      Tokens whole = before;
      whole.insert(whole.end(), after.begin(), after.end());
      LookupProposer lookup(before, before.size(), nullptr);
      for (std::size_t known = before.size(); known < whole.size(); ++known, ++steps) {
        const Offer offer = lookup.offer(std::span(whole).first(known), most);
        if (offer.chances.empty()) continue;
        const Tokens guesses = lookup.propose(most);
        const auto right =
            std::ranges::mismatch(guesses, std::span(whole).subspan(known)).in1 - guesses.begin();
        known += right;
        accepted += right;
      }
      generated += std::ssize(after);
    }
    fmt::print(
        "{} texts, {} tokens, up to {} guesses a step: {:.2f} tokens a step, {:.1f}% guessed\n",
        edits.size(), generated, most, static_cast<double>(generated) / static_cast<double>(steps),
        100 * static_cast<double>(accepted) / static_cast<double>(generated));
  }
}

void measure_edits(const Model& model, const std::vector<Edit>& edits) {
  measure_acceptance(edits, {31});
  std::span<const TokenId> script;
  const ForcedToken next = [&](std::optional<TokenId>) {
    return std::exchange(script, script.subspan(1)).front();
  };
  const Model scripted = forced(model, next);
  const auto write = [&](Decoding& decoding, Engine& engine, const Edit& edit, int most) {
    script = edit.after;
    Request request = greedy(edit.before, std::min(most, static_cast<int>(edit.after.size())));
    // The state does not matter here, so a blank one stands in for the prefill.
    request.shortcut = ModelState(std::make_shared<const ModelState::Data>(ModelState::Data{
        blank_state(model.parts().model.definition.program), model.parts().fingerprint, nullptr,
        Tokens(edit.before.begin(), edit.before.end() - 1), origin_of({})}));
    decoding.add(engine, request);
  };

  Engine off = engine_of(scripted, Speculation::Off), on = engine_of(scripted, Speculation::Auto);
  Decoding plain, speculative;
  for (std::size_t i = 0; i < edits.size(); ++i) {
    if (i % (edits.size() / 4 + 1) == 0) write(plain, off, edits[i], long_answer(model) / 2);
    write(speculative, on, edits[i], std::numeric_limits<int>::max());
  }
  report("the look-up, with the answers forced to be the edits", plain.speed(), speculative.speed(),
         on.stats());
}

void measure_unhelped(const Model& model, int batch) {
  constexpr double kSeconds = 1.5;
  constexpr TokenId kAlphabet = 32;
  Request request = greedy("A rainbow is", batch == 1 ? long_answer(model) : 64);
  request.sampling = {.temperature = 10};
  for (TokenId token = 1; token <= kAlphabet; ++token) request.sampling.bias[64 + token] = 1000;
  request.n = batch;
  Engine off = engine_of(model, Speculation::Off, batch);
  Engine on = engine_of(model, Speculation::Auto, batch);
  Decoding plain, speculative;
  for (int round = 0; round < 3 || plain.seconds < kSeconds; ++round) {
    if (round == 1) plain = speculative = {};  // The first prepares the step jobs.
    plain.add(off, request);
    speculative.add(on, request);
  }
  report(fmt::format("unhelped, a batch of {}", batch), plain.speed(), speculative.speed(),
         on.stats());
}

void measure_chats(const Model& model) {
  constexpr int kRounds = 5;
  const std::array words{"piano", "river", "dog", "hammer", "rainbow", "doctor", "apple", "train"};
  for (const std::string_view kind : {"chats", "predicted chats", "JSON chats"}) {
    Engine off = engine_of(model, Speculation::Off), on = engine_of(model, Speculation::Auto);
    Decoding plain, speculative;
    int differences = 0;
    for (std::size_t i = 0; i < kRounds * words.size(); ++i) {
      Request request{
          .prompt = Chat{{{Role::User, fmt::format("What is a {}?", words[i % words.size()])}}},
          .sampling = {.top_p = 0.5F, .seed = i}};
      if (kind == "JSON chats") {
        constrain(request, model, Grammar::json_schema(R"({"type": "object", "properties": {
          "definition": {"type": "string", "maxLength": 40}, "is_common_noun": {"type": "boolean"}},
          "required": ["definition", "is_common_noun"], "additionalProperties": false})"));
        off.run(request);  // Computes the masks.
      }
      const std::string text = plain.add(off, request).answers[0].text;
      if (kind == "predicted chats") request.prediction = text;
      if (speculative.add(on, request).answers[0].text != text) ++differences;
    }
    report(fmt::format("{}, of which {} differ", kind, differences), plain.speed(),
           speculative.speed(), on.stats());
  }
}

void run(const Model& model, const std::vector<std::string>& part) {
  if (part[0] == "draft") return measure_draft(model, part.at(1), std::stod(part.at(2)));
  if (part[0] == "unhelped") return measure_unhelped(model, std::stoi(part.at(1)));
  if (part[0] == "chats") return measure_chats(model);
  if (part[0] != "acceptance" && part[0] != "edits")
    throw std::runtime_error("no part is named " + part[0]);
  const std::vector<Edit> edits = read_edits(model, part.at(1));
  if (part[0] == "acceptance") return measure_acceptance(edits, {1, 7, 15, 31});
  measure_edits(model, part.size() > 2 ? passages_of(edits, std::stoi(part[2])) : edits);
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  using namespace godwit;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 3) {
    fmt::print(stderr,
               "usage: bench_speculation DEVICE MODEL[:int8] "
               "draft:SHAPE:RATE|edits:FOLDER[:COUNT]|acceptance:FOLDER|unhelped:N|chats...\n");
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  ModelOptions options{.device = arguments[0]};
  std::string name = arguments[1];
  if (name.ends_with(":int8")) {
    name.erase(name.rfind(':'));
    options.quantisation.int8 = kAllLayers;
  }
  const ModelShape* shape = shape_named(name);
  const Model model = shape != nullptr ? random_model(*shape, options) : Model(name, options);
  for (const std::string& part : std::span(arguments).subspan(2)) run(model, fields_of(part));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
