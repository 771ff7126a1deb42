#pragma once

#include "godwit/model.hpp"
#include "model/checkpoint.hpp"
#include "reference/version.hpp"

namespace godwit::fuzz {

/// Of width 8, so that most of a file of it is the index, where mutations count.
Checkpoint tiny_checkpoint(reference::Version version, int layers, int vocabulary = 4);

/// An RWKV-7 of one such layer, on the CPU, with bytes for tokens and a template that reasons.
const Model& tiny_model();

}  // namespace godwit::fuzz
