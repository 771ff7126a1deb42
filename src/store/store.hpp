#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "store/address.hpp"

namespace godwit::store {

/// A key-value store that other processes use too. The least recently used entries are evicted when
/// the total exceeds a budget. Keys come from keys.hpp.
///
/// For one thread at a time. Any call may be slow or throw Error, and the next call then tries
/// again.
class Store {
 public:
  virtual ~Store() = default;

  /// The index of the first key that has an entry. That entry counts as used.
  virtual std::optional<std::size_t> find(std::span<const std::string> keys) = 0;
  /// Returns as much of the entry as fits in the buffer, or nothing if it has been evicted.
  virtual std::optional<std::string_view> get(const std::string& key, std::span<char> buffer) = 0;
  /// The write is atomic. The entry must fit within the budget.
  virtual void put(const std::string& key, std::string_view bytes) = 0;
  virtual void erase(const std::string& key) = 0;
};

// Neither touches its store before the first call.
std::unique_ptr<Store> open_folder(const std::filesystem::path& folder, std::uint64_t budget);
/// `patience` is the timeout for each reply, in seconds.
std::unique_ptr<Store> open_valkey(const ServerAddress& address, std::uint64_t budget,
                                   double patience);

}  // namespace godwit::store
