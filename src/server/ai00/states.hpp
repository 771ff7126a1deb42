#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "godwit/model.hpp"

namespace godwit::server::ai00 {

/// A state as ai00 lays it out: each layer is rows of the model's width, and a row of its matrices
/// holds one key of every head. The shape has the fastest axis first.
struct ForeignState {
  std::vector<std::int64_t> shape;
  std::vector<float> values;
};

ForeignState export_state(const ModelInfo& info, const ModelState& state);
/// Throws InvalidArgument, with both shapes, for the state of another model.
ModelState import_state(const Model& model, const ForeignState& state);

/// Any file that Model::load_state() reads, or ai00's CBOR form.
ModelState read_state_file(const Model& model, const std::filesystem::path& file);

}  // namespace godwit::server::ai00
