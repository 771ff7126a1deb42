#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/openai/call.hpp"
#include "server/openai/json_text.hpp"

// What surrounds the choices of a chat or a completion.

namespace godwit::server::openai {

/// It cannot be guessed, since it is all that guards a stored response.
std::string new_id(std::string_view prefix);
std::int64_t unix_time();

const char* name_of(FinishReason reason);
/// Null if it is empty.
JsonText text_or_null(const std::string& text);

Usage total_usage(const std::vector<Completed>& completed);

struct Envelope {
  Envelope(std::string_view id_prefix, const char* kind, const Model& model);

  [[nodiscard]] std::string wrap(const Items& choices, const Usage& usage) const;

  /// The JSON from its opening brace up to the value of "choices".
  std::string head;
};

/// Writes a chunk for each choice that a subclass sends, and ends the stream.
class ChunkWriter : public StreamWriter {
 public:
  ChunkWriter(Envelope envelope, bool with_usage);

  void add(std::size_t request, Event event, std::string& out) final;
  void finish(std::string& out) final;
  void fail(const http::Refusal& refusal, std::string& out) final;

 protected:
  /// Gets every event but the outcomes.
  virtual void add_to_choice(std::size_t request, const Event& event, std::string& out) = 0;

  /// `content` is the choice's own member, with its key. `reason` is null until the last.
  void send(std::size_t index, std::string_view content, const JsonText& log_probs,
            const JsonText& reason, std::string& out) const;

 private:
  Envelope envelope_;
  bool with_usage_;
  Usage usage_;
  Timings timings_;  ///< Of the request that ended last.
};

}  // namespace godwit::server::openai
