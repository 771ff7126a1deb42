#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace godwit::store {

/// Makes keys from all the data that it has been given so far. They are SHA-256 in hexadecimal, so
/// no client can craft a prompt that collides with another's.
class KeyMaker {
 public:
  KeyMaker();
  ~KeyMaker();

  void add(std::span<const std::byte> bytes);
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }
  [[nodiscard]] std::string key() const;

 private:
  struct Hashes;
  std::unique_ptr<Hashes> hashes_;
};

bool is_key(std::string_view text);

}  // namespace godwit::store
