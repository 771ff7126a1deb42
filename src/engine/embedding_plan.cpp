#include "engine/embedding_plan.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "model/embedder.hpp"

namespace godwit {
namespace {

// The settings of EmbeddingRWKV's published scores.
constexpr std::size_t kEmbedderContext = 2048;
constexpr std::size_t kEndsPerContext = 4;

/// The World vocabulary leaves its last id unused.
TokenId pooling_token(const ModelInfo& model) { return model.vocabulary - 1; }

/// A short text is repeated, and a longer one is cut evenly: into contexts, and each into parts.
/// Every repetition or part has an end token.
Tokens with_end_tokens(std::span<const TokenId> text, TokenId end) {
  Tokens result;
  const auto add = [&](std::span<const TokenId> part) {
    result.insert(result.end(), part.begin(), part.end());
    result.push_back(end);
  };
  const auto cut = [](std::span<const TokenId> whole, std::size_t parts, const auto& take) {
    const std::size_t size = ceil_div(whole.size(), parts);
    for (; parts > 0; --parts) {
      const std::span part = whole.first(std::min(size, whole.size()));
      take(part);
      whole = whole.subspan(part.size());
    }
  };
  if (text.size() < kEmbedderContext / kEndsPerContext) {
    for (std::size_t n = 0; n < kEndsPerContext; ++n) add(text);
  } else {
    cut(text, ceil_div(text.size(), kEmbedderContext),
        [&](std::span<const TokenId> context) { cut(context, kEndsPerContext, add); });
  }
  return result;
}

}  // namespace

void check_embedding(const EmbeddingOptions& options, const ModelInfo& model) {
  if (options.layer < -model.layers || options.layer >= model.layers) {
    fail(ErrorCode::InvalidArgument, "the embedding's layer must be from {} to {}, but is {}",
         -model.layers, model.layers - 1, options.layer);
  }
  const bool is_last = options.layer == -1 || options.layer == model.layers - 1;
  if (model.embedder && (!is_last || options.pooling != EmbeddingOptions::Pooling::Last)) {
    fail(ErrorCode::InvalidArgument,
         "this model is an embedder, and pools as it was trained to. Leave out layer and pooling.");
  }
  if (!model.embedder && options.head) {
    fail(ErrorCode::InvalidArgument,
         "this is a language model, which has no trained heads. Leave out head, or use an "
         "embedder.");
  }
}

std::string instructed(const EmbeddingOptions& options, std::string_view text) {
  if (options.instruction.empty()) return std::string(text);
  return fmt::format("Instruct: {}\n{}", options.instruction, query_text(text));
}

EmbeddingPlan plan_embedding(const EmbeddingOptions& options, const ModelInfo& model,
                             Tokens& prompt) {
  EmbeddingPlan plan;
  if (model.embedder) {
    const TokenId end = pooling_token(model);
    if (prompt.back() != end) prompt = with_end_tokens(prompt, end);
    for (std::size_t i = 0; i < prompt.size(); ++i) {
      if (prompt[i] == end) plan.pooled.push_back({i, i + 1});
    }
    plan.entry = kFirstHeadEntry +
                 static_cast<int>(options.head.value_or(EmbeddingOptions::Head::Retrieval));
  } else {
    const bool mean = options.pooling == EmbeddingOptions::Pooling::Mean;
    plan.pooled.push_back({mean ? 0 : prompt.size() - 1, prompt.size()});
    const int layer = (options.layer + model.layers) % model.layers;
    if (layer < model.layers - 1) plan.tap = layer;
  }
  plan.reusable = plan.pooled.front().first;
  return plan;
}

std::string document_text(std::string_view document) {
  return fmt::format(
      "Instruct: Given a query, retrieve documents that answer the query\nDocument: {}\n",
      document);
}

std::string query_text(std::string_view query) { return fmt::format("Query: {}", query); }

EmbeddingPlan plan_reranking(const ModelInfo& model, Tokens& prompt, const Tokens& query) {
  EmbeddingPlan plan{.entry = kRerankerEntry, .reusable = prompt.size()};
  prompt.insert(prompt.end(), query.begin(), query.end());
  prompt.push_back(pooling_token(model));
  return plan;
}

}  // namespace godwit
