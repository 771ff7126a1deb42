#pragma once

#include "browser/reader.hpp"

namespace godwit::browser {

/// One answer, generated a step at a time. A chat restarts the reader's sequence, and any other
/// prompt is appended to it. Each sampled token is appended too, except the end-of-text token.
class Writer {
 public:
  /// The reader must outlive it. Throws InvalidArgument, and has then changed nothing.
  Writer(Reader& reader, const Request& request);

  /// A step that only prefills part of the prompt returns an empty piece.
  Piece step();
  /// Ends the answer, and gives the text that was held back.
  Piece finish(FinishReason reason);

  /// Set once the answer has ended.
  [[nodiscard]] std::optional<FinishReason> reason() const { return reason_; }
  [[nodiscard]] const Usage& usage() const { return usage_; }

 private:
  Reader& reader_;
  PreparedRequest request_;
  TokenSampler sampler_;
  ReplyStream reply_;
  Usage usage_;
  std::optional<FinishReason> reason_;
};

}  // namespace godwit::browser
