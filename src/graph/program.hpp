#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/encoding.hpp"
#include "graph/operations.hpp"
#include "graph/step.hpp"

namespace godwit {

struct BufferSpec {
  std::string name;
  int width = 0;
  RowSet rows = RowSet::Tokens;
  /// The lowest precision that a back end may use. Only matmul inputs are below F32.
  Encoding encoding = Encoding::F32;

  bool operator==(const BufferSpec&) const = default;
};

/// How operations read a weight, from which each back end chooses its layout.
enum class WeightUse {
  Vector,        ///< One F32 row.
  Table,         ///< One row per token.
  Matrix,        ///< One row per output of a matmul.
  SparseMatrix,  ///< One row per *input* of a matmul whose inputs are mostly zero.
};

struct WeightSpec {
  std::string name;
  WeightUse use = WeightUse::Vector;
  int rows = 0;
  int columns = 0;
  Encoding encoding = Encoding::F32;
  /// For a quantised Matrix: whether its inputs are mostly zero. Its groups run across inputs, so
  /// it cannot be a SparseMatrix, but a back end may still store its codes by input.
  bool sparse_inputs = false;

  [[nodiscard]] std::int64_t bytes() const { return rows * row_bytes(encoding, columns); }
};

/// One part of a slot's recurrent state: `width` floats, or with a head size N, `width / N`
/// matrices of N × N floats, indexed [head, key, value].
struct StateSpec {
  std::string name;  ///< The same in every layer.
  int layer = 0;
  int width = 0;
  int head_size = 0;
  float initial = 0;                  ///< What every value is before the first token.
  Encoding encoding = Encoding::F32;  ///< On the device. The host always sees floats.
  /// Whether a back end may store it in a smaller format of its own, within fp16's tolerance.
  bool quantisable = false;

  [[nodiscard]] std::int64_t size() const {
    return std::int64_t{width} * (head_size > 0 ? head_size : 1);
  }
};

/// A model's forward pass, independent of any device. Buffers are reused from layer to layer.
struct Program {
  std::vector<BufferSpec> buffers;
  std::vector<WeightSpec> weights;
  std::vector<StateSpec> states;
  std::vector<Operation> operations;
  BufferId embedding;  ///< Takes the rows that a step supplies in place of tokens.
  BufferId logits;     ///< Unset if steps have no outputs, as in an embedder or a part of a model.
  BufferId hidden;     ///< The result of the main entry: a row for each token.
  BufferId tapped;
  int tokens = 0;  ///< How many token ids there are.

  /// The buffer of this name and shape, which is added if it is new.
  BufferId buffer(const BufferSpec& spec);
  WeightId add(WeightSpec spec);
  StateId add(StateSpec spec);

  const BufferSpec& operator[](BufferId id) const { return buffers[id.index]; }
  const WeightSpec& operator[](WeightId id) const { return weights[id.index]; }
  const StateSpec& operator[](StateId id) const { return states[id.index]; }

  [[nodiscard]] int vocabulary_size() const { return logits ? (*this)[logits].width : 0; }
  [[nodiscard]] std::int64_t weight_bytes() const;
  /// The floats in one slot's state. On the host, the parts lie end to end in the order of
  /// `states`.
  [[nodiscard]] std::int64_t state_size() const;
  /// The memory that one slot takes in the encodings of `states`.
  [[nodiscard]] std::int64_t slot_bytes() const;
};

}  // namespace godwit
