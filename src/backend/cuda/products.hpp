#pragma once

#include <span>

#include "backend/cuda/lookahead.hpp"
#include "backend/cuda/resources.hpp"

namespace godwit::cuda {

/// What the products of one operation share.
struct ProductSite {
  const Context& context;
  Queue queue;
  void* blas_workspace;
  int rows;                       ///< The most that a step of the class has.
  const std::int32_t* live_rows;  ///< On the device: those that this step has.
  int width;                      ///< The model's.
  Lookahead& lookahead;
};

/// Launches independent products whose matrices are not packed, each on the kernel that suits it.
/// `by_input` says that the matrices have a row for each input, and that most inputs are zero.
void plain_products(const ProductSite& site, std::span<const ProductArgs> products, bool by_input);

}  // namespace godwit::cuda
