#include "server/core/response_store.hpp"

namespace godwit::server {
namespace {

std::uint64_t text_size(const StoredResponse& response) {
  std::uint64_t size = sizeof response + response.body.size();
  for (const Message& message : response.history.messages) {
    size += sizeof message + message.content.size();
    for (const ToolCall& call : message.tool_calls)
      size += sizeof call + call.name.size() + call.arguments.size();
  }
  for (const std::string& id : response.history.open_calls) size += sizeof(std::string) + id.size();
  return size;
}

std::uint64_t state_size(const ModelState& state) {
  return state.values().size_bytes() + state.tokens().size_bytes();
}

}  // namespace

void ResponseStore::add(const std::string& id, StoredResponse response) {
  // An entry that can never fit must not evict all the others.
  if (text_size(response) > half_) return;
  if (response.state && state_size(*response.state) > half_) response.state.reset();

  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[id] = {std::move(response), texts_.insert(texts_.end(), id)};
  text_bytes_ += text_size(entry.response);
  if (entry.response.state) {
    entry.state_place = states_.insert(states_.end(), id);
    state_bytes_ += state_size(*entry.response.state);
  }
  while (text_bytes_ > half_) drop(entries_.at(texts_.front()));
  while (state_bytes_ > half_) drop_state(entries_.at(states_.front()));
}

std::optional<StoredResponse> ResponseStore::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return std::nullopt;
  const Entry& entry = found->second;
  texts_.splice(texts_.end(), texts_, entry.text_place);
  if (entry.response.state) states_.splice(states_.end(), states_, entry.state_place);
  return entry.response;
}

bool ResponseStore::remove(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return false;
  drop(found->second);
  return true;
}

void ResponseStore::drop_state(Entry& entry) {
  if (!entry.response.state) return;
  state_bytes_ -= state_size(*entry.response.state);
  states_.erase(entry.state_place);
  entry.response.state.reset();
}

void ResponseStore::drop(Entry& entry) {
  drop_state(entry);
  text_bytes_ -= text_size(entry.response);
  const Order::iterator place = entry.text_place;
  entries_.erase(*place);
  texts_.erase(place);
}

}  // namespace godwit::server
