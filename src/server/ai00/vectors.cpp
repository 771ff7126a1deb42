// The routes that answer with numbers: states, embeddings and embeds.

#include <algorithm>

#include <fmt/format.h>

#include "server/ai00/endpoints.hpp"
#include "server/ai00/states.hpp"
#include "server/ai00/text_chunks.hpp"
#include "server/core/embedding_fields.hpp"

namespace godwit::server::ai00 {
namespace {

/// A call whose answer is a list of one item, which `describe` makes from the state after the
/// input.
Call call_for_state(const Field& body, const CallContext& context,
                    std::function<JsonText(const ModelState&)> describe) {
  const std::string input = joined(body["input"]);
  Request request = request_for({input}, body, context);
  request.max_tokens = 0;
  request.keep_state = true;
  const auto render = [model = model_json(context), empty = input.empty(),
                       describe = std::move(describe)](const std::vector<Completed>& done) {
    const Result& result = done.front().result;
    return object({{"object", "list"},
                   {"model", model},
                   {"data", array({describe(*result.answers.front().end->state)})},
                   {"usage", usage_json(result.outcome, empty)}});
  };
  return {{std::move(request)}, render};
}

Call call_for_trained_embedding(const Field& body, const CallContext& context) {
  const std::string input = joined(body["input"]);
  if (input.empty()) body["input"].refuse("must not be empty");
  Call call{{{.prompt = input, .embedding = read_embedding_options(body)}}};
  call.render = [model = model_json(context),
                 shape = VectorShape{context.model().info().width}](std::vector<Completed> done) {
    const JsonText vector = JsonText::floats(shape.of(done.front()));
    const JsonText item = object({{"object", "embedding"}, {"index", 0}, {"embedding", vector}});
    return object({{"object", "list"},
                   {"model", model},
                   {"data", array({item})},
                   {"usage", usage_json(done.front().result.outcome, false)}});
  };
  return call;
}

std::vector<std::string> chunks_of(const Field& body, const CallContext& context) {
  constexpr int kMostTokens = 510;
  constexpr std::size_t kBytesPerToken = 16;  // Several times what text has.
  const std::size_t most_tokens =
      std::clamp(body["max_tokens"].integer_or(kMostTokens), 1, kMostTokens);
  const auto fits = [&](std::string_view part) {
    return context.model().tokenize(part).size() <= most_tokens;
  };
  const Field input = body["input"];
  const int most_chunks = context.limits().inputs;
  std::string_view rest = input.string();
  std::vector<std::string> chunks;
  for (std::string_view chunk;
       !(chunk = take_chunk(rest, most_tokens * kBytesPerToken, fits)).empty();) {
    if (std::ssize(chunks) == most_chunks)
      input.refuse(fmt::format("makes more than {} chunks. Send it in parts", most_chunks));
    chunks.emplace_back(chunk);
  }
  if (chunks.empty()) input.refuse("must not be empty");
  return chunks;
}

}  // namespace

Call read_states(const Field& body, const CallContext& context) {
  return call_for_state(body, context, [info = context.model().info()](const ModelState& state) {
    const ForeignState foreign = export_state(info, state);
    return object({{"object", "states"},
                   {"index", 0},
                   {"data", JsonText::floats(foreign.values)},
                   {"shape", Items(foreign.shape.begin(), foreign.shape.end())}});
  });
}

Call read_embeddings(const Field& body, const CallContext& context) {
  const ModelInfo& info = context.model().info();
  if (info.embedder) return call_for_trained_embedding(body, context);
  const int layer = body.either("layer", "embed_layer").integer_or(0, 0, info.layers - 1);
  return call_for_state(body, context, [info, layer](const ModelState& state) {
    // A layer's first row, which is the token shift of its time mix.
    const std::span<const float> values = state.values();
    const auto row = values.subspan(values.size() / info.layers * layer, info.width);
    return object({{"object", "embedding"}, {"index", 0}, {"embedding", JsonText::floats(row)}});
  });
}

Call read_embeds(const Field& body, const CallContext& context) {
  constexpr std::size_t kMostPrefixBytes = 4096;  // Every chunk repeats it.
  const ModelInfo& info = context.model().info();
  // ai00's default is the convention of its own embedder.
  const std::string prefix = body["prefix"].string_or(info.embedder ? "" : "query:");
  if (prefix.size() > kMostPrefixBytes)
    body["prefix"].refuse(fmt::format("may have at most {} bytes", kMostPrefixBytes));
  const std::vector<std::string> chunks = chunks_of(body, context);
  Call call;
  call.requests.emplace_back().embedding = read_embedding_options(body);
  for (const std::string& chunk : chunks) call.prompts.emplace_back(prefix + chunk);
  call.render = [model = model_json(context), chunks,
                 shape = VectorShape{info.width}](std::vector<Completed> done) {
    Items entries;
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      const std::vector<float> vector = shape.of(done[i]);
      entries.push_back(
          object({{"chunk", chunks[i]}, {"embed", array({JsonText::floats(vector)})}}));
    }
    const JsonText item = object({{"object", "embed"}, {"index", 0}, {"chunks", entries}});
    return object({{"object", "embeds"}, {"model", model}, {"data", array({item})}});
  };
  return call;
}

}  // namespace godwit::server::ai00
