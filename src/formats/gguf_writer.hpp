#pragma once

#include <filesystem>
#include <variant>

#include "formats/streamed_tensor.hpp"

namespace godwit {

struct GgufSetting {
  std::string key;
  std::variant<std::uint32_t, float, std::string, std::vector<std::int32_t>,
               std::vector<std::string>>
      value;
};

/// Writes GGUF version 3 atomically, with tensors of F32 and F16.
void write_gguf(const std::filesystem::path& path, std::span<const GgufSetting> settings,
                std::span<const StreamedTensor> tensors);

}  // namespace godwit
