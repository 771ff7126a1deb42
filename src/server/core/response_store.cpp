#include "server/core/response_store.hpp"

#include "server/core/response_archive.hpp"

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

void ResponseStore::add(const std::string& tenant, const std::string& id, StoredResponse response) {
  if (archive_ != nullptr) archive_->add(tenant, id, response);
  // An entry that can never fit must not evict all the others.
  if (text_size(response) > half_) return;
  if (response.state && state_size(*response.state) > half_) response.state.reset();

  const std::lock_guard lock(mutex_);
  Shelf& own = shelves_[tenant];
  Entry& entry = own.entries[id] = {std::move(response), own.texts.insert(own.texts.end(), id)};
  own.text_bytes += text_size(entry.response);
  if (entry.response.state) {
    entry.state_place = own.states.insert(own.states.end(), id);
    own.state_bytes += state_size(*entry.response.state);
  }
  while (Shelf* shelf = over_budget(&Shelf::text_bytes))
    shelf->drop(shelf->entries.at(shelf->texts.front()));
  while (Shelf* shelf = over_budget(&Shelf::state_bytes))
    shelf->drop_state(shelf->entries.at(shelf->states.front()));
}

ResponseStore::Shelf* ResponseStore::over_budget(std::uint64_t Shelf::* bytes) {
  std::uint64_t total = 0;
  Shelf* fullest = nullptr;
  for (auto& [tenant, shelf] : shelves_) {
    total += shelf.*bytes;
    if (fullest == nullptr || shelf.*bytes > fullest->*bytes) fullest = &shelf;
  }
  return total > half_ ? fullest : nullptr;
}

std::optional<StoredResponse> ResponseStore::find(const std::string& tenant,
                                                  const std::string& id) {
  std::optional<StoredResponse> archived;
  if (archive_ != nullptr) archived = archive_->find(tenant, id);
  if (archive_ != nullptr && !archived) return std::nullopt;
  const std::lock_guard lock(mutex_);
  Shelf& own = shelves_[tenant];
  const auto found = own.entries.find(id);
  if (found == own.entries.end()) return archived;
  const Entry& entry = found->second;
  own.texts.splice(own.texts.end(), own.texts, entry.text_place);
  if (entry.response.state) own.states.splice(own.states.end(), own.states, entry.state_place);
  return entry.response;
}

std::optional<Message> ResponseStore::find_reply(const std::string& tenant, const std::string& id) {
  if (archive_ != nullptr) return archive_->find_reply(tenant, id);
  const std::lock_guard lock(mutex_);
  Shelf& own = shelves_[tenant];
  const auto found = own.entries.find(id);
  if (found == own.entries.end()) return std::nullopt;
  own.texts.splice(own.texts.end(), own.texts, found->second.text_place);
  return found->second.response.history.messages.back();
}

bool ResponseStore::remove(const std::string& tenant, const std::string& id) {
  const bool was_archived = archive_ != nullptr && archive_->remove(tenant, id);
  const std::lock_guard lock(mutex_);
  Shelf& own = shelves_[tenant];
  const auto found = own.entries.find(id);
  if (found == own.entries.end()) return was_archived;
  own.drop(found->second);
  return true;
}

void ResponseStore::Shelf::drop_state(Entry& entry) {
  if (!entry.response.state) return;
  state_bytes -= state_size(*entry.response.state);
  states.erase(entry.state_place);
  entry.response.state.reset();
}

void ResponseStore::Shelf::drop(Entry& entry) {
  drop_state(entry);
  text_bytes -= text_size(entry.response);
  const Order::iterator place = entry.text_place;
  entries.erase(*place);
  texts.erase(place);
}

}  // namespace godwit::server
