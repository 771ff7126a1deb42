#pragma once

namespace godwit {

struct ModelInfo {
  /// The inner sizes of the low-rank products; 0 for those that the version lacks.
  struct Ranks {
    int decay = 0;
    int rate = 0;
    int value = 0;
    int gate = 0;
    int shift = 0;       ///< Of RWKV-6's token shift.
    int deep_embed = 0;  ///< Set in RWKV-7a, whose version is 7.
  };

  int version = 7;
  int vocabulary = 0;
  int layers = 0;
  int width = 0;
  int head_size = 0;  ///< 0 in RWKV-4.
  int hidden = 0;     ///< The feed-forward width.
  Ranks ranks;
  /// Whether it is an EmbeddingRWKV, which gives trained embeddings and no logits.
  bool embedder = false;
  int reranker_layers = 0;  ///< 0 without a reranker.

  [[nodiscard]] int heads() const { return head_size > 0 ? width / head_size : 0; }
};

}  // namespace godwit
