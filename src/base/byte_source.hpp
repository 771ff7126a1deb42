#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace godwit {

/// Read-only bytes, of any alignment, that stay valid while this value or a copy of it lives.
struct Bytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;  ///< Null for bytes that outlive every use.

  template <class T>
  static Bytes own(std::vector<T> values) {
    auto held = std::make_shared<const std::vector<T>>(std::move(values));
    return {std::as_bytes(std::span(*held)), held};
  }

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(span.data()), span.size()};
  }
};

/// Random access to a file's content, wherever it is kept. Safe to read from several threads.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// What error messages call this source, such as its path.
  [[nodiscard]] virtual const std::string& name() const = 0;
  [[nodiscard]] virtual std::uint64_t size() const = 0;

  /// Throws BadFormat, saying that the source is truncated, if the range passes its end.
  [[nodiscard]] Bytes read(std::uint64_t offset, std::uint64_t length) const;
  [[nodiscard]] Bytes read_all() const { return read(0, size()); }
  /// As read(), into the caller's memory.
  void read_into(std::uint64_t offset, std::span<std::byte> out) const;

 private:
  void check_range(std::uint64_t offset, std::uint64_t length) const;
  [[nodiscard]] virtual Bytes read_within(std::uint64_t offset, std::uint64_t length) const = 0;
  virtual void copy_within(std::uint64_t offset, std::span<std::byte> out) const;
};

/// A source over bytes in memory; reading copies nothing.
std::shared_ptr<const ByteSource> memory_source(std::string name, Bytes bytes);

/// `source` without its first `offset` bytes.
std::shared_ptr<const ByteSource> suffix_source(std::shared_ptr<const ByteSource> source,
                                                std::uint64_t offset);

}  // namespace godwit
