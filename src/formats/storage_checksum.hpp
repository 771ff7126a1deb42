#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "formats/placement.hpp"

namespace godwit {

/// The CRC-32 of one storage of a `.pth`. Many tensors may be views of one storage, and loading
/// reads them in any order, so this collects the checksums of the pieces that were read and joins
/// them at the end. Safe to use from several threads.
class StorageChecksum {
 public:
  /// `tensor` is one that lies in the storage, for the error message.
  StorageChecksum(Extent storage, std::uint32_t expected, std::string tensor)
      : storage_(storage), expected_(expected), tensor_(std::move(tensor)) {}

  [[nodiscard]] std::uint64_t size() const { return storage_.length; }

  /// Takes note of bytes that were read from this offset of the file.
  void add(std::uint64_t offset, std::span<const std::byte> bytes);

  /// Reads what add() has not seen. Throws BadFormat if the storage is damaged.
  void verify(const ByteSource& source);

 private:
  struct Piece {
    std::uint32_t length = 0;
    std::uint32_t crc = 0;
  };

  Extent storage_;
  std::uint32_t expected_;
  std::string tensor_;
  std::atomic<bool> verified_ = false;
  std::mutex mutex_;
  std::map<std::uint64_t, Piece> pieces_;  ///< By offset. They may overlap.
};

}  // namespace godwit
