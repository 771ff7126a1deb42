#include "formats/gguf_writer.hpp"

#include <array>

#include "base/error.hpp"
#include "base/integer.hpp"

namespace godwit {
namespace {

constexpr std::uint32_t kGgufVersion = 3;
constexpr std::uint64_t kAlignment = 32;

template <class T>
constexpr std::uint32_t kValueType = 9;  // An array.
template <>
constexpr std::uint32_t kValueType<std::uint32_t> = 4;
template <>
constexpr std::uint32_t kValueType<std::int32_t> = 5;
template <>
constexpr std::uint32_t kValueType<float> = 6;
template <>
constexpr std::uint32_t kValueType<std::string> = 8;

template <class T>
  requires std::is_arithmetic_v<T>
void put(std::string& out, T number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put(std::string& out, const std::string& text) {
  put<std::uint64_t>(out, text.size());
  out += text;
}

template <class T>
void put(std::string& out, const std::vector<T>& items) {
  put(out, kValueType<T>);
  put<std::uint64_t>(out, items.size());
  for (const T& item : items) put(out, item);
}

std::uint32_t tensor_type(const StreamedTensor& tensor) {
  if (tensor.dtype != DType::F32 && tensor.dtype != DType::F16) {
    fail(ErrorCode::InvalidArgument, "cannot write {} as {} to GGUF. Use F32 or F16.", tensor.name,
         name_of(tensor.dtype));
  }
  return tensor.dtype == DType::F16 ? 1 : 0;
}

}  // namespace

void write_gguf(const std::filesystem::path& path, std::span<const GgufSetting> settings,
                std::span<const StreamedTensor> tensors) {
  std::string header = "GGUF";
  put(header, kGgufVersion);
  put<std::uint64_t>(header, tensors.size());
  put<std::uint64_t>(header, settings.size());
  for (const GgufSetting& setting : settings) {
    put(header, setting.key);
    std::visit(
        [&]<class T>(const T& value) {
          put(header, kValueType<T>);
          put(header, value);
        },
        setting.value);
  }
  std::uint64_t offset = 0;
  for (const StreamedTensor& tensor : tensors) {
    put(header, tensor.name);
    put(header, static_cast<std::uint32_t>(tensor.shape.size()));
    for (const std::int64_t size : Shape(tensor.shape.rbegin(), tensor.shape.rend()))
      put(header, size);
    put(header, tensor_type(tensor));
    put(header, offset);
    offset += round_up(tensor.bytes(), kAlignment);
  }
  header.resize(round_up(header.size(), kAlignment));

  constexpr std::array<std::byte, kAlignment> kPadding{};
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(header)));
  for (const StreamedTensor& tensor : tensors) {
    tensor.write_to(file);
    file.write(std::span(kPadding).first(round_up(tensor.bytes(), kAlignment) - tensor.bytes()));
  }
  file.commit();
}

}  // namespace godwit
