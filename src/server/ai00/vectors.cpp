// The routes that answer with numbers: states, embeddings and embeds.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "server/ai00/call.hpp"
#include "server/ai00/states.hpp"
#include "server/ai00/text_chunks.hpp"

namespace godwit::server::ai00 {
namespace {

/// Answers with a list of one item, whose members `describe` makes of the state after the input.
void answer_from_state(const Call& call, std::function<std::string(const ModelState&)> describe) {
  const std::string input = joined(call.body["input"]);
  Request request = call.request_for({input});
  request.max_tokens = 0;
  request.keep_state = true;
  call.pump.whole(call.exchange, call.served, {std::move(request)},
                  [model = call.model_json(), empty = input.empty(),
                   describe = std::move(describe)](const std::vector<Completed>& done) {
                    const Result& result = done.front().result;
                    return http::Response{
                        200,
                        fmt::format(R"({{"object":"list","model":{},"data":[{{{}}}],"usage":{}}})",
                                    model, describe(*result.answers.front().end->state),
                                    usage_json(result.outcome, empty))};
                  });
}

std::vector<float> normalised(std::vector<float> vector) {
  const double length =
      std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  for (float& value : vector) value = length > 0 ? static_cast<float>(value / length) : 0;
  return vector;
}

std::vector<std::string> chunks_of(const Call& call) {
  constexpr int kMostTokens = 510;
  constexpr std::size_t kBytesPerToken = 16;  // Several times what text has.
  const std::size_t most_tokens =
      std::clamp(call.body["max_tokens"].integer_or(kMostTokens), 1, kMostTokens);
  const auto fits = [&](std::string_view part) {
    return call.served->model().tokenize(part).size() <= most_tokens;
  };
  const Field input = call.body["input"];
  const int most_chunks = call.pump.limits().inputs;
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

void read_state(const Call& call) {
  answer_from_state(call, [info = call.served->model().info()](const ModelState& state) {
    const ForeignState foreign = export_state(info, state);
    return fmt::format(R"("object":"states","index":0,"data":{},"shape":[{}])",
                       json_floats(foreign.values), fmt::join(foreign.shape, ","));
  });
}

void embed_layer(const Call& call) {
  const ModelInfo& info = call.served->model().info();
  const int layer = call.body.either("layer", "embed_layer").integer_or(0, 0, info.layers - 1);
  answer_from_state(call, [info, layer](const ModelState& state) {
    // A layer's first row, which is the token shift of its time mix.
    const std::span<const float> values = state.values();
    return fmt::format(
        R"("object":"embedding","index":0,"embedding":{})",
        json_floats(values.subspan(values.size() / info.layers * layer, info.width)));
  });
}

void embed_chunks(const Call& call) {
  constexpr std::size_t kMostPrefixBytes = 4096;  // Every chunk repeats it.
  const std::string prefix = call.body["prefix"].string_or("query:");
  if (prefix.size() > kMostPrefixBytes)
    call.body["prefix"].refuse(fmt::format("may have at most {} bytes", kMostPrefixBytes));
  const std::vector<std::string> chunks = chunks_of(call);
  std::vector<Request> requests;
  requests.reserve(chunks.size());
  for (const std::string& chunk : chunks)
    requests.push_back({.prompt = prefix + chunk, .embedding = EmbeddingOptions{}});
  const auto render = [model = call.model_json(), chunks](const std::vector<Completed>& done) {
    std::vector<std::string> entries;
    entries.reserve(chunks.size());
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      entries.push_back(
          fmt::format(R"({{"chunk":{},"embed":[{}]}})", json_string(chunks[i]),
                      json_floats(normalised(done[i].result.answers.front().end->embedding))));
    }
    return http::Response{200,
                          fmt::format(R"({{"object":"embeds","model":{},)"
                                      R"("data":[{{"object":"embed","index":0,"chunks":[{}]}}]}})",
                                      model, fmt::join(entries, ","))};
  };
  call.pump.whole(call.exchange, call.served, requests, render);
}

}  // namespace godwit::server::ai00
