#pragma once

#include <filesystem>

#include "formats/tensor_file.hpp"
#include "godwit/model_state.hpp"
#include "godwit/request.hpp"
#include "model/fingerprint.hpp"
#include "model/initial_state.hpp"

namespace godwit {

/// The logits that follow some token. Null where they were not kept.
using KeptLogits = std::shared_ptr<const std::vector<float>>;

struct ModelState::Data {
  State values;
  Fingerprint weights;  ///< Of the model that it belongs to.
  KeptLogits logits;
  Tokens tokens;
  std::string origin;  ///< origin_of() the state that `tokens` were read from.
  std::string note;
  /// Unique in the process, and never 0. The cache goes by this, since a digest can be forged.
  std::uint64_t id = unique_id();

  static std::uint64_t unique_id();
};

/// Names a state that sequences start from. An empty one is the blank state.
std::string origin_of(const State& initial);

/// Throws InvalidArgument unless the state belongs to this model.
void check_belongs(const ModelState& state, const Program& program, const Fingerprint& fingerprint);

/// As read_state(), with all that a saved one holds beside its values.
ModelState read_model_state(const TensorFile& file, const Program& program,
                            const Fingerprint& fingerprint);
void save_model_state(const std::filesystem::path& path, const Program& program,
                      const ModelState& state, const std::string& note);

}  // namespace godwit
