#pragma once

#include "server/core/services.hpp"

// What the dialects' lists of models show to a caller.

namespace godwit::server {

struct ListedModel {
  Offer model;
  std::string state;  ///< Empty for the model itself.
  bool loaded = false;

  /// What a request gives as its `model`.
  [[nodiscard]] std::string id() const {
    return state.empty() ? model->id : model->id + '@' + state;
  }
};

/// Every model, the default one first, and then every state that the caller may name. It loads
/// nothing.
std::vector<ListedModel> list_models(const http::Request& request, Services& services);
/// One of those, by any of its names. Throws a Refusal with 404.
ListedModel find_listed(const http::Request& request, Services& services, std::string_view name);

/// The ids of the operator's states for a model, which every caller may name.
std::vector<std::string> configured_states(const OfferedModel& model, const ModelRegistry& models);

}  // namespace godwit::server
