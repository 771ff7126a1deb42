#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/tensor_view.hpp"
#include "formats/crc32.hpp"

// Makes .pth files that torch.save would not.

namespace godwit::test {

inline std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (; bytes > 0; --bytes, value >>= 8) text += static_cast<char>(value & 0xFF);
  return text;
}

/// A ZIP archive of these members, stored as they are in the folder "a".
inline std::string zip_of(const std::map<std::string, std::string>& members) {
  std::string body;
  std::string directory;
  for (const auto& [file, content] : members) {
    const std::string name = "a/" + file;
    const std::string fields = std::string(10, '\0') +
                               little_endian(crc32_of(std::as_bytes(std::span(content))), 4) +
                               little_endian(content.size(), 4) + little_endian(content.size(), 4) +
                               little_endian(name.size(), 4);
    directory.append("PK\1\2").append(2, '\0').append(fields).append(10, '\0');
    directory.append(little_endian(body.size(), 4)).append(name);
    body.append("PK\3\4").append(fields).append(name).append(content);
  }
  const std::string count = little_endian(members.size(), 2);
  return body + directory + "PK\5\6" + std::string(4, '\0') + count + count +
         little_endian(directory.size(), 4) + little_endian(body.size(), 4) + std::string(2, '\0');
}

inline std::string pickled_text(std::string_view text) {
  return 'X' + little_endian(text.size(), 4) + std::string(text);
}

/// Pushes nothing, but remembers what pickled_tensor() needs: the storage "data/w", of so many
/// elements of bf16.
inline std::string pickled_storage(int elements) {
  return "ctorch._utils\n_rebuild_tensor_v2\nq\0010(" + pickled_text("storage") +
         "ctorch\nBFloat16Storage\n" + pickled_text("w") + pickled_text("cpu") + 'J' +
         little_endian(elements, 4) + "tQq\0020";
}

/// Pushes a contiguous tensor from the start of that storage.
inline std::string pickled_tensor(const Shape& shape) {
  std::string program = "h\1(h\2K" + little_endian(0, 1);
  for (const Shape& numbers : {shape, contiguous_strides(shape)}) {
    program += '(';
    for (const std::int64_t number : numbers) program += 'M' + little_endian(number, 2);
    program += 't';
  }
  return program + "tR";
}

}  // namespace godwit::test
