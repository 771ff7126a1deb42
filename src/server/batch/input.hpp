#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/byte_source.hpp"
#include "server/core/call.hpp"

namespace godwit::server::batch {

struct Entry {
  std::int64_t line = 0;
  std::optional<std::string> custom_id;
  /// A digest of the URL and the body that ignores white space. It matches a result to its request.
  std::string digest;
  const Endpoint* endpoint = nullptr;
  std::optional<Document> document;    ///< Set unless there is a fault.
  std::optional<http::Refusal> fault;  ///< An error in the line. Its body is checked when it runs.
};

/// A file of requests in OpenAI's batch format. A bad line does not affect the others. Only an
/// index is kept in memory, and each line is read again when needed.
class Input {
 public:
  /// Throws if there is no line at all.
  Input(std::shared_ptr<const ByteSource> source, const Dialect& dialect, int json_depth);

  [[nodiscard]] const std::string& name() const { return source_->name(); }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] std::size_t size() const { return places_.size(); }
  /// Throws only if the file cannot be read, or no longer has that line.
  [[nodiscard]] Entry entry(std::size_t index) const;
  /// The index of the first entry with that id.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& custom_id) const {
    return find(custom_id, size());
  }

 private:
  struct Place {
    std::int64_t line = 0;
    std::uint64_t offset = 0, length = 0;
    std::size_t hash = 0;
  };

  /// The entry `owner` is known to have the id, and is not parsed again.
  [[nodiscard]] std::optional<std::size_t> find(const std::string& id, std::size_t owner) const;
  [[nodiscard]] Document parse(std::size_t index) const;
  void check(std::size_t index, Entry& entry) const;

  std::shared_ptr<const ByteSource> source_;
  Dialect dialect_;
  int json_depth_;
  std::deque<Place> places_;
  std::deque<std::pair<std::size_t, std::size_t>> ids_;  ///< Hashes and indices, sorted.
};

}  // namespace godwit::server::batch
