#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "store/address.hpp"

namespace godwit::store {

/// Bytes by key, in a place that other processes use too. The entries used longest ago go when all
/// of them exceed a budget. Keys are those of keys.hpp.
///
/// For one thread at a time. Any call may be slow, or throw Error; a later one tries afresh.
class Store {
 public:
  virtual ~Store() = default;

  /// The index of the first key that has an entry, which counts as used.
  virtual std::optional<std::size_t> find(std::span<const std::string> keys) = 0;
  /// Gives as much of the entry as fits in the buffer; nothing if it has gone.
  virtual std::optional<std::string_view> get(const std::string& key, std::span<char> buffer) = 0;
  /// Readers see all of it or none. It must be within the budget.
  virtual void put(const std::string& key, std::string_view bytes) = 0;
  virtual void erase(const std::string& key) = 0;
};

// Neither touches its store before the first call.
std::unique_ptr<Store> open_folder(const std::filesystem::path& folder, std::uint64_t budget);
/// `patience` is the seconds that the server may stay silent.
std::unique_ptr<Store> open_valkey(const ServerAddress& address, std::uint64_t budget,
                                   double patience);

}  // namespace godwit::store
