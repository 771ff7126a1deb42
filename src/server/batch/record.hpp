#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/batch/input.hpp"

// The lines of a batch's output. They have OpenAI's fields, the line number and digest of the
// request, and `setup`, a digest of the model and settings that answered.

namespace godwit::server::batch {

std::string answer_record(const Entry& entry, const std::string& setup, const JsonText& body);
std::string failure_record(const Entry& entry, const http::Refusal& refusal,
                           const Dialect& dialect);

struct Record {
  bool answered = false;
  /// These three are empty for a failure.
  std::string custom_id, digest, setup;
};

/// Unset if the line is not a complete record.
std::optional<Record> read_record(std::string_view line);
/// Whether the line could be a record that a crash cut short.
bool is_torn_record(std::string_view line);

}  // namespace godwit::server::batch
