#pragma once

#include <array>
#include <string_view>

#include "model/builder.hpp"

// EmbeddingRWKV: an RWKV-7 whose output matrix gives way to trained heads, and its reranker. Each
// head and the reranker is an entry point of the program.

namespace godwit {

/// In the order of EmbeddingOptions::Head. A head's entry takes a pooled row as its embedding.
inline constexpr std::array<std::string_view, 3> kEmbeddingHeads{
    "head.retr_head.", "head.sts_head.", "head.cls_head."};
inline constexpr int kFirstHeadEntry = 1;
/// It takes one step from a slot's state, which it spoils. Its result is one logit.
inline constexpr int kRerankerEntry = kFirstHeadEntry + kEmbeddingHeads.size();

/// How the names of a reranker's tensors start, beside those of its embedder.
inline constexpr std::string_view kRerankerPrefix = "reranker.";
/// A tensor with the embedder's layer for each of the reranker's.
inline constexpr const char* kRerankerSources = "reranker.sources";

bool is_embedder(const Checkpoint& checkpoint);
/// The values of kRerankerSources. Empty without a reranker.
std::vector<int> reranker_sources(const Checkpoint& checkpoint);
/// The reverse.
Checkpoint::Tensor tensor_of_sources(std::span<const int> sources);

/// Emits all that follows the layers.
void emit_embedder(ModelBuilder& model, const ModelInfo& info, BufferId x, const Norm& last_norm);

}  // namespace godwit
