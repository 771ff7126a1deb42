#include "backend/cuda/hopper_products.hpp"

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/hopper/boxes.hpp"
#include "backend/cuda/kernels/hopper/hopper.hpp"

// Which kernel and which tiles a batch of products gets. The thresholds were measured on an H100.

namespace godwit::cuda {
namespace {

using hopper::ProductBatch;
using hopper::Tiling;

int count_tiles(const ProductBatch& work, int outputs, int rows) {
  int columns = 0;
  for (const ProductArgs& product : work.products) columns += ceil_div(product.out.width, outputs);
  return columns * ceil_div(work.rows, rows);
}

int most_inputs(const ProductBatch& work) {
  int inputs = 0;
  for (const ProductArgs& product : work.products) inputs = std::max(inputs, product.in.width);
  return inputs;
}

/// The width of the large kernel's tiles that ends soonest, or 0 if too few would fill the GPU.
int choose_large(const ProductBatch& work, int processors) {
  if (work.rows <= 128 || count_tiles(work, 128, 128) < processors * 2 / 3) return 0;
  // Narrow tiles load more for the same work.
  const auto cost = [&](int outputs) {
    return ceil_div(count_tiles(work, outputs, 128), processors) * (outputs + 32);
  };
  return std::ranges::min({256, 192, 128}, {}, cost);
}

Tiling choose_tiling(const ProductSite& site, const ProductBatch& work) {
  const int processors = site.context.processors();
  const bool few = work.rows <= 32;
  Tiling tiling{.outputs = 64,
                .rows = static_cast<int>(std::clamp(std::bit_ceil<unsigned>(work.rows), 8U, 128U))};
  if (tiling.rows == 128 && count_tiles(work, 64, 128) > processors) tiling.outputs = 128;
  if (tiling.rows == 128 && site.width <= 1024 && count_tiles(work, 64, 64) <= processors)
    tiling.rows = 64;

  const int tiles = count_tiles(work, tiling.outputs, tiling.rows);
  const int most_blocks = few ? processors * 8 / 5 : processors;
  tiling.splits = std::clamp(std::min(most_blocks / tiles, most_inputs(work) / 512), 1, 4);
  // Clusters of four whole multiprocessors leave some idle, and then take two waves.
  if (tiling.rows == 128 && tiling.splits == 4 && tiles * 4 > processors * 7 / 8) tiling.splits = 3;
  const int blocks = tiles * tiling.splits;
  const bool alone = blocks <= processors * (tiling.splits == 4 ? 7 : 8) / 8;
  tiling.bytes = Tiling::kMostBytes / (alone ? 1 : 2);

  const int boxes = tiling.bytes / ((tiling.outputs + tiling.rows) * hopper::kLineBytes);
  const auto is_ragged = [](const ProductArgs& product) {
    return product.in.width % hopper::kLineHalves != 0;
  };
  tiling.depth = boxes >= 8 && tiling.rows <= 64 ? 4 : boxes >= 6 ? 2 : 1;
  if (std::ranges::any_of(work.products, is_ragged)) tiling.depth = 1;

  // About what the memory delivers in the time that one load takes.
  const int flight = (few ? 2 : 5) << 20;
  tiling.window = ceil_div(flight, std::min(blocks, 2 * processors) * tiling.depth *
                                       tiling.outputs * hopper::kLineBytes);
  return tiling;
}

int choose_gather_splits(const ProductSite& site, const ProductArgs& product) {
  const int processors = site.context.processors();
  const int tiles = ceil_div(product.out.width, 64);
  // With the values of many rows, a multiprocessor has room for one block.
  return site.rows > 2 ? std::clamp(processors / tiles, 1, 3)
                       : std::clamp(processors * 8 / 5 / tiles, 1, 4);
}

/// How far ahead to send for weights. A narrow model's lie in the L2 cache until they are wanted,
/// and a wide one's keep the memory busy while a norm runs. Those between fit in shared memory,
/// where their own kernels load them early.
int choose_lead(const ProductSite& site, const ProductArgs& product) {
  if (site.width <= 1024) return (site.rows <= 64 ? 10 : 4) << 20;
  if (site.width < 4096 || site.rows > 4) return 0;
  return (product.accumulate ? 16 : 6) << 20;
}

void launch_batch(const ProductSite& site, const ProductBatch& work,
                  const hopper::Foresight& next) {
  const int processors = site.context.processors();
  const int large = choose_large(work, processors);
  const auto is_aligned = [](const ProductArgs& product) { return product.out.width % 8 == 0; };
  if (large > 0 && std::ranges::all_of(work.products, is_aligned)) {
    hopper::large_products(site.queue, work, large, processors);
  } else {
    hopper::tiled_products(site.queue, work, choose_tiling(site, work), next);
  }
}

}  // namespace

bool suits_hopper(const ProductSite& site, const ProductArgs& product) {
  return site.context.is_hopper() && product.in.half &&
         hopper::has_activation(product.activation) && !(product.accumulate && product.out.half);
}

bool hopper_gathers(int rows, int inputs, int outputs) {
  return rows <= hopper::kGatheredRows && std::int64_t{inputs} * outputs >= 4 << 20;
}

void hopper_products(const ProductSite& site, std::span<const ProductArgs> products,
                     bool by_input) {
  while (!products.empty()) {
    const ProductArgs& first = products.front();
    const bool gather = by_input && hopper_gathers(site.rows, first.in.width, first.out.width);
    const auto batch =
        products.first(gather ? 1 : std::min<std::size_t>(products.size(), hopper::kMostProducts));
    const hopper::Foresight next = site.lookahead.pass(batch, choose_lead(site, first));
    if (gather) {
      hopper::gathered_product(site.queue, site.rows, site.live_rows, first,
                               choose_gather_splits(site, first), next);
    } else {
      launch_batch(site, {batch, site.rows, by_input}, next);
    }
    products = products.subspan(batch.size());
  }
}

}  // namespace godwit::cuda
