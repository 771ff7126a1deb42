#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/core/json_text.hpp"
#include "server/core/stamps.hpp"
#include "server/openai/endpoints.hpp"

// What surrounds the choices of a chat or a completion.

namespace godwit::server::openai {

const char* name_of(FinishReason reason);
Usage total_usage(const std::vector<Completed>& completed);

/// The members that come before the choices, in a response or in every chunk of a stream.
JsonText envelope_of(std::string_view id_prefix, const char* kind, const Model& model);
JsonText wrap(const JsonText& envelope, const Items& choices, const Usage& usage);

/// Writes a chunk for each choice that a subclass sends, and ends the stream.
class ChunkWriter : public StreamWriter {
 public:
  ChunkWriter(JsonText envelope, bool with_usage);

  void add(std::size_t request, Event event, std::string& out) final;
  void finish(std::string& out) final;
  void fail(const http::Refusal& refusal, std::string& out) final;

 protected:
  /// Gets every event but the outcomes.
  virtual void add_to_choice(std::size_t request, const Event& event, std::string& out) = 0;

  /// `content` has the choice's "delta" or "text". `reason` is null until its last chunk. `beside`
  /// goes into the chunk itself.
  void send(std::size_t index, Members content, const JsonText& log_probs, const JsonText& reason,
            std::string& out, Members beside = {}) const;

 private:
  JsonText envelope_;
  bool with_usage_;
  Usage usage_;
  Timings timings_;  ///< The timings of the request that ended last.
};

}  // namespace godwit::server::openai
