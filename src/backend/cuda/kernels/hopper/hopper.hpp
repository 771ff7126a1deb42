#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// MatMuls of fp16 rows and matrices for sm_90 alone: later GPUs lack its matrix instructions.

namespace godwit::cuda::hopper {

inline constexpr int kMostProducts = 8;

inline bool has_activation(Activation activation) {
  using enum Activation;
  return activation == None || activation == ReluSquared || activation == Sigmoid ||
         activation == Tanh || activation == Silu;
}

/// Weights of later kernels. A kernel sends for them as it ends, so that the memory has work until
/// the next one's own loads set out.
struct Foresight {
  static constexpr int kMost = 12;

  struct Stretch {
    const std::byte* start = nullptr;
    unsigned bytes = 0;
  };

  Stretch stretches[kMost];
};

/// Independent products for one launch: no more than kMostProducts.
struct ProductBatch {
  std::span<const ProductArgs> products;
  int rows = 0;
  bool by_input = false;  ///< Whether the matrices have a row for each input.
};

/// How tiled_products() cuts its work into blocks.
struct Tiling {
  static constexpr int kMostBytes = 220 << 10;

  int outputs;  ///< 64 or 128
  int rows;     ///< A power of 2 from 8 to 128.
  int splits;   ///< The blocks that share a tile's inputs: 8 at most.
  int depth;    ///< The inputs of a stage, in 64s: up to 4 if all products have whole 64s, else 1.
  int bytes;    ///< The most shared memory that a block fills ahead.
  int window;   ///< The stages that a block has on their way while earlier kernels still run.
};

void tiled_products(Queue queue, const ProductBatch& work, const Tiling& tiling,
                    const Foresight& next);

/// With tiles of 128 rows and 128, 192 or 256 outputs. The outputs' widths are multiples of 8.
void large_products(Queue queue, const ProductBatch& work, int tile_outputs, int processors);

inline constexpr int kGatheredRows = 8;

/// A product with a row of the matrix per input, reading only those that some live row needs.
void gathered_product(Queue queue, int rows, const std::int32_t* live_rows,
                      const ProductArgs& product, int splits, const Foresight& next);

}  // namespace godwit::cuda::hopper
