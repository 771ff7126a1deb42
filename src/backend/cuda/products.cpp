#include "backend/cuda/products.hpp"

#include <array>
#include <vector>

#include "backend/cuda/hopper_products.hpp"

namespace godwit::cuda {
namespace {

enum class Route { Hopper, Library, Streamed, Sparse };

Route choose_route(const ProductSite& site, const ProductArgs& product, bool by_input) {
  if (suits_hopper(site, product)) return Route::Hopper;
  const std::int64_t work = std::int64_t{product.in.width} * product.out.width * site.rows;
  // The library does not narrow fp32 sums of fp32 inputs, which only a hook asks for.
  const bool library = site.context.blas() != nullptr && (product.in.half || !product.out.half);
  if (by_input) return library && site.rows > kSparseRows ? Route::Library : Route::Sparse;
  // The library is quicker when our kernel would pass over the weights more than once, unless the
  // product is so small that sharing a launch counts for more.
  constexpr std::int64_t kSmall = std::int64_t{32} << 20;
  const bool many =
      product.in.half ? site.rows > kDenseHalfRows && work > kSmall : site.rows > kDenseFloatRows;
  return library && many ? Route::Library : Route::Streamed;
}

}  // namespace

void plain_products(const ProductSite& site, std::span<const ProductArgs> products, bool by_input) {
  if (site.rows == 0) return;
  std::vector<ProductArgs> streamed;
  std::vector<ProductArgs> newest;
  for (const ProductArgs& product : products) {
    switch (choose_route(site, product, by_input)) {
      case Route::Streamed: streamed.push_back(product); break;
      case Route::Hopper: newest.push_back(product); break;
      case Route::Sparse: sparse_product(site.queue, site.rows, site.live_rows, product); break;
      case Route::Library:
        site.context.blas()->multiply(site.queue.stream, site.blas_workspace, site.rows, product,
                                      by_input);
        if (product.activation == Activation::None) break;
        map(site.queue, site.rows,
            std::array{MapArgs{.a = {product.out},
                               .b = {.constant = 1},
                               .activation = product.activation,
                               .out = product.out}});
    }
  }
  dense_products(site.queue, site.rows, streamed);
  hopper_products(site, newest, by_input);
}

}  // namespace godwit::cuda
