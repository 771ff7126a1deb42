#pragma once

#include <type_traits>

namespace godwit {

/// Calls `body` with a quantised encoding's bits as a constant.
template <class Body>
auto with_bits(int bits, const Body& body) {
  switch (bits) {
    case 2: return body(std::integral_constant<int, 2>{});
    case 3: return body(std::integral_constant<int, 3>{});
    case 4: return body(std::integral_constant<int, 4>{});
    case 5: return body(std::integral_constant<int, 5>{});
    case 6: return body(std::integral_constant<int, 6>{});
    default: return body(std::integral_constant<int, 8>{});
  }
}

}  // namespace godwit
