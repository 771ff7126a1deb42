// /v1/rerank, in the shape that Cohere's, Jina's and vLLM's clients share.

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "server/core/call_limits.hpp"
#include "server/core/uuid.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/schemas.hpp"

namespace godwit::server::openai {
namespace {

std::vector<std::string> read_documents(const Field& field, int most) {
  const std::vector<Field> items = field.items();
  if (items.empty() || std::ssize(items) > most)
    field.refuse(fmt::format("must have 1 to {} items, not {}", most, items.size()),
                 "invalid_value");
  std::vector<std::string> documents;
  documents.reserve(items.size());
  for (const Field& item : items) {
    if (item.is_object()) item.pass_over_others({"text"});
    documents.push_back((item.is_object() ? item["text"] : item).string());
  }
  return documents;
}

/// The most relevant first, and of equal ones the earliest. `documents` may be empty.
Items ranking_of(std::span<const Completed> completed, std::size_t most,
                 std::span<const std::string> documents) {
  const auto relevance = [&](std::size_t i) {
    return *completed[i].result.answers.at(0).end->relevance;
  };
  std::vector<std::size_t> order(completed.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), relevance);
  if (most > 0 && most < order.size()) order.resize(most);
  Items results;
  for (const std::size_t i : order) {
    Members members{{"index", i}, {"relevance_score", relevance(i)}};
    if (!documents.empty()) members.emplace_back("document", object({{"text", documents[i]}}));
    results.emplace_back(members);
  }
  return results;
}

}  // namespace

Call read_rerank(const Field& body, const CallContext& context) {
  body.check_names(rerank_schema().field_names());
  const Field query = body["query"];
  if (query.string().empty()) query.refuse("is empty", "invalid_value");
  refuse_huge_text(context.model(), query.string(), context.limits());
  std::vector<std::string> documents = read_documents(body["documents"], context.limits().inputs);

  Call call{
      .requests = {{.max_tokens = 0, .query = query.string(), .cache_salt = read_cache_salt(body)}},
      .prompts = {documents.begin(), documents.end()}};
  if (!body["return_documents"].boolean_or(true)) documents.clear();
  for (const std::string& document : documents) call.held_bytes += document.size();
  call.render = [documents = std::move(documents), most = body["top_n"].integer_or(0, 0),
                 name = context.model().name()](const std::vector<Completed>& completed) {
    const Usage usage = total_usage(completed);
    const JsonText cached = object({{"cached_tokens", usage.cached_tokens}});
    return object(
        {{"id", "rerank-" + random_uuid()},
         {"model", name},
         {"results", ranking_of(completed, most, documents)},
         {"usage", object({{"prompt_tokens", usage.prompt_tokens},
                           {"total_tokens", usage.prompt_tokens},
                           {"prompt_tokens_details", cached}})},
         {"meta", object({{"tokens", object({{"input_tokens", usage.prompt_tokens}})}})}});
  };
  return call;
}

}  // namespace godwit::server::openai
