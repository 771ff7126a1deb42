#pragma once

#include <vector>

#include "backend/cuda/products.hpp"
#include "graph/program.hpp"

namespace godwit::cuda {

/// The scratch memory that a program's packed matrices may be unpacked into; 0 if it has none.
std::size_t unpacking_bytes(const Program& program);

/// Launches independent products with packed matrices. Small ones of `plain`, whose matrices have a
/// row per output, may share those launches, and are then removed from it. What no kernel unpacks
/// in registers is unpacked into `scratch`, and multiplied as a plain matrix.
void packed_products(const ProductSite& site, std::span<std::byte> scratch,
                     std::vector<ProductArgs> packed, std::vector<ProductArgs>& plain);

}  // namespace godwit::cuda
