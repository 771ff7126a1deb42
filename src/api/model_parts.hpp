#pragma once

#include "api/models.hpp"
#include "godwit/model.hpp"
#include "model/fingerprint.hpp"
#include "model/model.hpp"
#include "model/random_checkpoint.hpp"

namespace godwit {

struct Model::Parts {
  LoadedModel model;
  int chunk_size = 0;  ///< 0 leaves it to the device.
  std::shared_ptr<const Tokenizer> tokenizer;
  Fingerprint fingerprint;
  std::string name;
  ChatTemplate chat_template;
  std::optional<LoadedModel> draft;
};

/// The last step of api/loading.hpp, for callers that take the steps one by one.
Model assemble_model(const ModelSource& source, LoadedModel loaded,
                     std::shared_ptr<const Tokenizer> tokenizer, const ModelOptions& options);

/// Random weights with the World vocabulary, for measuring speed.
Model random_model(const ModelShape& shape, const ModelOptions& options);

}  // namespace godwit
