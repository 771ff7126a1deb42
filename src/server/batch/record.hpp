#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/batch/input.hpp"

// The lines of a batch's output. They have OpenAI's shape, and also the number and the digest of
// the request's line, and `setup`, a digest of what answered it.

namespace godwit::server::batch {

std::string answer_record(const Entry& entry, const std::string& setup, const JsonText& body);
std::string failure_record(const Entry& entry, const http::Refusal& refusal,
                           const Dialect& dialect);

struct Record {
  bool answered = false;
  /// These three are empty for a failure.
  std::string custom_id, digest, setup;
};

/// Nothing if it is no whole record.
std::optional<Record> read_record(std::string_view line);
/// Whether it could be what a crash left of a record.
bool is_torn_record(std::string_view line);

}  // namespace godwit::server::batch
