#include "backend/cuda/packed_products.hpp"

#include <algorithm>
#include <vector>

#include "backend/cuda/hopper_products.hpp"
#include "backend/cuda/kernels/packed.hpp"

namespace godwit::cuda {
namespace {

/// A larger matrix is unpacked in slices of its outputs.
constexpr std::size_t kMostScratch = std::size_t{64} << 20;

enum class Route { OneRow, Tiled, ByOutput, ByInput, Unpacked };

/// The thresholds were measured on an H100.
Route choose_route(const ProductSite& site, const ProductArgs& product) {
  const PackedFormat& format = product.matrix.format;
  if (!product.in.half) return Route::Unpacked;
  if (suits_hopper(site, product) && is_simple(format)) {
    const int inputs = product.in.stride;
    // Shorter rows would leave most of its warps idle.
    const bool long_rows = inputs >= hopper::kMostRowInputs / 4 && inputs <= hopper::kMostRowInputs;
    if (site.rows == 1 && (format.by_input || long_rows)) return Route::OneRow;
    const int few_rows = format.by_input ? 2 : product.out.width > 8192 ? 8 : 16;
    if (site.rows > few_rows) return Route::Tiled;
  }
  // Beyond this, unpacking anew for every 32 rows costs more than a trip through memory.
  if (site.context.blas() != nullptr && site.rows > 96) return Route::Unpacked;
  if (format.by_input) return is_simple(format) ? Route::ByInput : Route::Unpacked;
  return can_multiply_by_output(product, site.context.architecture()) ? Route::ByOutput
                                                                      : Route::Unpacked;
}

/// Whether a plain product can join a launch. One as large as its leader is better off alone.
bool can_join(const ProductSite& site, const ProductArgs& plain, const ProductArgs& leader) {
  return (site.context.is_hopper() ? suits_hopper(site, plain) : plain.in.half) &&
         plain.out.width < leader.out.width && plain.in.width <= leader.in.width &&
         can_multiply_by_output(plain, site.context.architecture());
}

/// Moves to a launch as many of the products that pass a test as it has room for.
template <class Test>
void take(std::vector<ProductArgs>& launch, std::vector<ProductArgs>& from, const Test& test) {
  for (auto next = from.begin(); next != from.end() && launch.size() < kMostPackedProducts;) {
    if (test(*next)) {
      launch.push_back(*next);
      next = from.erase(next);
    } else {
      ++next;
    }
  }
}

void multiply_unpacked(const ProductSite& site, std::span<std::byte> scratch,
                       const ProductArgs& product) {
  const bool by_input = product.matrix.format.by_input;
  const int inputs = product.in.stride;
  const std::size_t output_bytes = inputs * std::size_t{product.in.half ? 2U : 4U};
  const int slice = static_cast<int>(scratch.size() / output_bytes / kPadding * kPadding);
  // The plain kernels read their weights early, if they may start early.
  ProductSite after = site;
  after.queue.overlap = false;

  for (int first = 0; first < product.out.width; first += slice) {
    ProductArgs part = product;
    part.out.width = std::min(slice, product.out.width - first);
    part.out.data =
        static_cast<std::byte*>(product.out.data) + first * (product.out.half ? 2L : 4L);
    const int outputs = round_up(part.out.width, kPadding);
    const Window window =
        by_input ? Window{0, inputs, first, outputs} : Window{first, outputs, 0, inputs};
    part.matrix = {{scratch.data(), window.columns, by_input ? part.out.width : product.in.width,
                    product.in.half}};
    unpack(site.queue, product.matrix, window, part.matrix.rows);
    plain_products(after, {&part, 1}, by_input);
  }
}

void start(const ProductSite& site, std::span<std::byte> scratch, Route route,
           std::span<const ProductArgs> products) {
  const PackedTarget target{site.queue, site.context.architecture(), site.context.processors()};
  const ProductArgs& first = products.front();
  switch (route) {
    case Route::OneRow:
      first.matrix.format.by_input ? hopper::row_product_by_input(target, first)
                                   : hopper::row_products_by_output(target, products);
      break;
    case Route::Tiled: hopper::packed_products(target, site.rows, products); break;
    case Route::ByOutput: packed_products_by_output(target, site.rows, products); break;
    case Route::ByInput: packed_product_by_input(target, site.rows, site.live_rows, first); break;
    case Route::Unpacked: multiply_unpacked(site, scratch, first);
  }
}

}  // namespace

std::size_t unpacking_bytes(const Program& program) {
  std::size_t bytes = 0;
  for (const WeightSpec& spec : program.weights) {
    if (!is_quantised(spec.encoding) || spec.use == WeightUse::Table) continue;
    const int rows = round_up(spec.rows, kPadding);
    const int columns = round_up(spec.columns, kPadding);
    const std::size_t least =
        sizeof(float) * kPadding * (spec.use == WeightUse::Matrix ? columns : rows);
    bytes = std::max({bytes, least, std::min(sizeof(float) * rows * columns, kMostScratch)});
  }
  return bytes;
}

void packed_products(const ProductSite& site, std::span<std::byte> scratch,
                     std::vector<ProductArgs> packed, std::vector<ProductArgs>& plain) {
  std::ranges::stable_sort(packed, {}, [](const ProductArgs& product) {
    return std::int64_t{product.in.width} * product.out.width;
  });
  while (site.rows > 0 && !packed.empty()) {
    const ProductArgs leader = packed.back();
    packed.pop_back();
    const Route route = choose_route(site, leader);
    std::vector launch{leader};
    if (route != Route::Unpacked && !leader.matrix.format.by_input) {
      take(launch, packed, [&](const ProductArgs& product) {
        return !product.matrix.format.by_input && choose_route(site, product) == route;
      });
      take(launch, plain,
           [&](const ProductArgs& product) { return can_join(site, product, leader); });
    }
    start(site, scratch, route, launch);
  }
}

}  // namespace godwit::cuda
