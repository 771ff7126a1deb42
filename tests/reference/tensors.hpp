#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace godwit::reference {

/// Row-major: the last index runs fastest.
struct Tensor {
  std::vector<std::int64_t> shape;
  std::vector<double> values;
};

/// A checkpoint, with the names, shapes and orientation of the official `.pth` files.
using Tensors = std::map<std::string, Tensor>;

}  // namespace godwit::reference
