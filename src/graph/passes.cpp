#include "graph/passes.hpp"

namespace godwit {

const PassProgram& Passes::operator[](Pass pass) {
  if (const auto found = known_.find(pass); found != known_.end()) return found->second;
  PassProgram own{.result = pass.tap >= 0 ? program_.tapped : program_.hidden};
  int entry = 0;
  for (const Operation& operation : program_.operations) {
    if (const auto* next = std::get_if<EntryPoint>(&operation)) {
      if (++entry == pass.entry) own.result = next->result;
    } else if (const auto* tap = std::get_if<Tap>(&operation)) {
      if (pass.tap == tap->layer)
        own.operations.emplace_back(Map::apply(Activation::None, tap->in, program_.tapped));
    } else if (entry == pass.entry) {
      own.operations.push_back(operation);
    }
  }
  return known_.emplace(pass, std::move(own)).first->second;
}

}  // namespace godwit
