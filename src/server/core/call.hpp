#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "godwit/events.hpp"
#include "godwit/request.hpp"
#include "server/core/caller.hpp"
#include "server/core/json_text.hpp"
#include "server/core/served_model.hpp"

// A dialect reads the body of an HTTP request into a Call: the engine requests to run, and the way
// to write their events back. It needs no socket, so `godwit batch` runs the same code.

namespace godwit::server {

class QueueBudget;
class ResponseStore;
class StateStore;
struct StateKey;

/// Turns the events of a call's requests into the bytes of its stream, which it appends to `out`.
/// It runs on a connection's thread.
class StreamWriter {
 public:
  virtual ~StreamWriter() = default;

  /// Receives each request's tokenised prompt, before any event.
  virtual void begin(std::vector<Tokens> /*prompts*/) {}  // NOLINT(*-unnecessary-value-param)
  /// Receives every event, except the Outcome of a request that failed or was cancelled.
  virtual void add(std::size_t request, Event event, std::string& out) = 0;
  /// The last call is to either finish() or fail().
  virtual void finish(std::string& out) = 0;
  virtual void fail(const http::Refusal& refusal, std::string& out) = 0;

  /// If so, finish() runs on a worker, and is followed by fail() if it throws.
  [[nodiscard]] virtual bool finish_blocks() const { return false; }
  /// If so, add_progress() is called several times a second, about the first request's prompt.
  [[nodiscard]] virtual bool shows_progress() const { return false; }
  virtual void add_progress(std::size_t /*read*/, std::size_t /*total*/, std::string& /*out*/) {}
};

/// A request that has run to its end.
struct Completed {
  Tokens prompt;
  Result result;
};

/// It outlives the body and the context that it was read from, so it must not refer to them.
struct Call {
  using Render = std::function<JsonText(std::vector<Completed>)>;

  std::vector<Request> requests;
  /// Writes the response's body from the results, in the requests' order. It runs on a worker, and
  /// only if every request succeeded.
  Render render;
  /// Set in place of `render` for a streamed response.
  std::unique_ptr<StreamWriter> writer;
  /// If there are any, there is one request, which stands for a request with each of these prompts.
  std::vector<Prompt> prompts;
  /// Of what it keeps until it is answered, besides its requests.
  std::uint64_t held_bytes = 0;
};

/// What a dialect needs, besides the body, to read a call.
struct CallContext {
  const Settings& settings;
  std::shared_ptr<ServedModel> served;  ///< The model that the call names.
  ResponseStore* responses = nullptr;   ///< Null if responses are not stored.
  Caller caller;
  const QueueBudget* queue = nullptr;  ///< Null if calls are not charged.
  StateStore* states = nullptr;        ///< Null if states are not stored.
  std::string state;                   ///< The ID, if the call names its model as MODEL@ID.

  [[nodiscard]] const Model& model() const { return served->model(); }
  [[nodiscard]] const ServerLimits& limits() const { return settings.limits; }

  [[nodiscard]] StateKey key_of_state(std::string id) const;
  /// False too if the records cannot be read.
  [[nodiscard]] bool has_stored_state(const std::string& id) const;
  /// What a request's own choice means together with `state`.
  [[nodiscard]] StateChoice chosen_state(const StateChoice& choice) const;
  /// Finds that among the stored states, or else as StateRegistry::resolve() does.
  [[nodiscard]] std::optional<ModelState> resolve_state(const StateChoice& choice) const;
};

/// What a route wants of a model, which decides who answers a request that names none.
enum class Task { Text, Embedding, Reranking };

struct Endpoint {
  const char* path;
  /// Throws an http::Refusal that names the field at fault.
  Call (*read)(const Field& body, const CallContext& context);
  Task task = Task::Text;
};

/// An API, as a table for code that must not depend on it.
struct Dialect {
  std::span<const Endpoint> endpoints;
  /// The body of an error response.
  std::string (*explain)(const http::Refusal& refusal);
};

}  // namespace godwit::server
