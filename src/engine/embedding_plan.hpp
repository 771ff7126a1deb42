#pragma once

#include <vector>

#include "godwit/model_info.hpp"
#include "godwit/request.hpp"

namespace godwit {

/// How a prompt becomes a vector, or a reranker's score.
struct EmbeddingPlan {
  struct Span {
    std::size_t first = 0, end = 0;
  };

  /// The tokens whose rows are averaged, in order. A reranker has none.
  std::vector<Span> pooled;
  int tap = -1;  ///< As in Pass.
  /// If set, this entry point then takes the average, or the slot's state, and gives the result.
  int entry = 0;
  /// How many of the leading tokens may come from the prefix cache.
  std::size_t reusable = 0;
};

/// Throws InvalidArgument for options that the model has no use for.
void check_embedding(const EmbeddingOptions& options, const ModelInfo& model);
/// The text that stands for a query with an instruction.
std::string instructed(const EmbeddingOptions& options, std::string_view text);
/// An embedder's prompt is rewritten as in its training. `prompt` is not empty.
EmbeddingPlan plan_embedding(const EmbeddingOptions& options, const ModelInfo& model,
                             Tokens& prompt);

// A reranker's prompt is these two texts, tokenised apart so that any query can follow a document.
std::string document_text(std::string_view document);
std::string query_text(std::string_view query);
/// `prompt` has the document's tokens, and gets the rest.
EmbeddingPlan plan_reranking(const ModelInfo& model, Tokens& prompt, const Tokens& query);

}  // namespace godwit
