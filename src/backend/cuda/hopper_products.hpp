#pragma once

#include "backend/cuda/products.hpp"

namespace godwit::cuda {

/// Whether hopper_products() takes a product.
bool suits_hopper(const ProductSite& site, const ProductArgs& product);

/// Whether it reads only some rows of a matrix that has one for each input.
bool hopper_gathers(int rows, int inputs, int outputs);

/// As plain_products(), on the kernels for sm_90.
void hopper_products(const ProductSite& site, std::span<const ProductArgs> products, bool by_input);

}  // namespace godwit::cuda
