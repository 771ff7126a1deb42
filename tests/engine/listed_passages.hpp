#pragma once

#include <utility>
#include <vector>

#include "engine/passages.hpp"

namespace godwit::test {

inline Passages passages_of(std::vector<Passage> list) {
  return [list = std::move(list), next = std::size_t{0}]() mutable {
    return next < list.size() ? std::optional(list[next++]) : std::nullopt;
  };
}

}  // namespace godwit::test
