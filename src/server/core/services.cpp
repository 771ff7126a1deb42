#include "server/core/services.hpp"

#include "server/core/uuid.hpp"

namespace godwit::server {

CallContext Services::context(const http::Request& request, std::string_view model,
                              ModelRegistry::IfUnknown if_unknown, Task task) {
  const Offer embedder =
      task == Task::Text ? nullptr : models.catalog().embedder(task == Task::Reranking);
  if (embedder && (model.empty() || models.resolve(model, if_unknown).stands_in))
    model = embedder->id;
  ModelRegistry::Found found = models.find(model, if_unknown);
  CallContext result{settings,
                     std::move(found.served),
                     &responses,
                     {tenant(request), admin_gate.refusal(request)},
                     &queue,
                     &states,
                     found.choice.state};
  if (!found.choice.stands_in || result.state.empty()) return result;
  const std::string id = canonical_id(result.state);
  if (!result.served->states()->has(id, result.caller.tenant) && !result.has_stored_state(id))
    result.state.clear();
  return result;
}

}  // namespace godwit::server
