#include "backend/cuda/hopper_products.hpp"

#include <algorithm>
#include <bit>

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

Tiling choose_tiling(const ProductBatch& work, int processors) {
  Tiling tiling{.outputs = 64,
                .rows = std::clamp<int>(std::bit_ceil<unsigned>(work.rows), 8, 128),
                .splits = 1};
  if (work.rows >= 128 && count_tiles(work, 64, 128) > processors) tiling.outputs = 128;
  if (work.rows >= 128 && count_tiles(work, 64, 64) <= processors) tiling.rows = 64;
  const int tiles = count_tiles(work, tiling.outputs, tiling.rows);
  while (tiling.splits < 4 && tiles * tiling.splits * 2 <= processors &&
         most_inputs(work) >= 1024 * tiling.splits)
    tiling.splits *= 2;
  tiling.bytes = (work.rows >= 128 && tiles * tiling.splits <= processors ? 220 : 110) << 10;
  const int box_bytes = (tiling.outputs + tiling.rows) * 128;
  tiling.depth = std::clamp(tiling.bytes / box_bytes / 3, 1, 4);
  const auto is_ragged = [](const ProductArgs& product) { return product.in.width % 64 != 0; };
  if (std::ranges::any_of(work.products, is_ragged)) tiling.depth = 1;
  int flight = 3 << 20;
  const int blocks = std::min(tiles * tiling.splits, 2 * processors);
  tiling.window = ceil_div(flight, blocks * tiling.depth * tiling.outputs * 128);
  return tiling;
}

void launch_batch(const ProductSite& site, const ProductBatch& work,
                  const hopper::Foresight& next) {
  const int processors = site.context.processors();
  int large = choose_large(work, processors);
  const auto is_aligned = [](const ProductArgs& product) { return product.out.width % 8 == 0; };
  if (large > 0 && std::ranges::all_of(work.products, is_aligned)) {
    hopper::large_products(site.queue, work, large, processors);
  } else {
    hopper::tiled_products(site.queue, work, choose_tiling(work, processors), next);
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
    int lead = 6 << 20;
    const hopper::Foresight next = site.lookahead.pass(batch, lead);
    if (gather) {
      int splits = first.out.width > 2048 ? 2 : 4;
      hopper::gathered_product(site.queue, site.live_rows, first, splits, next);
    } else {
      launch_batch(site, {batch, site.rows, by_input}, next);
    }
    products = products.subspan(batch.size());
  }
}

}  // namespace godwit::cuda
