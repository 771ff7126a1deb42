#include <algorithm>
#include <bit>

#include <openssl/evp.h>

#include "server/core/embedding_fields.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/schemas.hpp"

namespace godwit::server::openai {
namespace {

std::string to_base64(std::span<const float> vector) {
  static_assert(std::endian::native == std::endian::little);
  std::string text((vector.size_bytes() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(vector.data()),
                  static_cast<int>(vector.size_bytes()));
  return text;
}

EmbeddingOptions read_options(const Field& body, const ModelInfo& info) {
  EmbeddingOptions options = read_embedding_options(body);
  options.layer = body["layer"].integer_or(options.layer, -info.layers, info.layers - 1);
  if (const Field pooling = body["pooling"]; pooling && pooling.one_of({"last", "mean"}) == 1)
    options.pooling = EmbeddingOptions::Pooling::Mean;
  return options;
}

/// Token ids of another vocabulary look like the model's own, and would embed the wrong text.
void refuse_token_ids(const Field& input) {
  if (!input.is_array()) return;
  const auto has_ids = [](const Field& item) { return item.is_number() || item.is_array(); };
  if (!has_ids(input.item(0)) && std::ranges::none_of(input.items(), has_ids)) return;
  input.refuse(
      "holds token ids, which may be of another vocabulary than this model's, as LangChain's are. "
      "Send text: give OpenAIEmbeddings check_embedding_ctx_length=False. Or if the ids are this "
      "model's, set model_token_ids to true",
      "invalid_value");
}

}  // namespace

Call read_embedding(const Field& body, const CallContext& context) {
  body.check_names(embedding_schema().field_names());
  Request request{.max_tokens = 0, .embedding = read_options(body, context.model().info())};
  read_state(body, request);

  Call call;
  const Field input = body["input"];
  if (!body["model_token_ids"].boolean_or(false)) refuse_token_ids(input);
  for (Prompt& prompt : read_prompts(input, context.limits().inputs, context)) {
    const Field item = input.is_array() ? input.item(call.prompts.size()) : input;
    if (item.empty()) item.refuse("is empty, and so has nothing to embed", "invalid_value");
    call.prompts.push_back(std::move(prompt));
  }
  call.requests.push_back(std::move(request));

  const Field format = body["encoding_format"];
  call.render = [base64 = format && format.one_of({"float", "base64"}) == 1,
                 shape = read_vector_shape(body, context),
                 name = context.model().name()](std::vector<Completed> completed) {
    Items data;
    for (Completed& one : completed) {
      const std::vector<float> vector = shape.of(one);
      const JsonText values = base64 ? to_base64(vector) : JsonText::floats(vector);
      data.push_back(
          object({{"object", "embedding"}, {"index", data.size()}, {"embedding", values}}));
    }
    const std::int64_t tokens = total_usage(completed).prompt_tokens;
    const JsonText usage = object({{"prompt_tokens", tokens}, {"total_tokens", tokens}});
    return object({{"object", "list"}, {"data", data}, {"model", name}, {"usage", usage}});
  };
  return call;
}

}  // namespace godwit::server::openai
