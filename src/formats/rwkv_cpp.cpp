#include "formats/rwkv_cpp.hpp"

#include <array>

#include "formats/ggml_records.hpp"

// A file starts with six 32-bit numbers: "ggmf", the version, and four sizes that the tensors also
// give. Each tensor follows as its rank, the length of its name, its type, its sizes, its name and
// its data.

namespace godwit {
namespace {

constexpr auto kTensorTypes = std::to_array<std::string_view>(
    {"F32", "F16", "Q4_0", "Q4_1", "Q4_1_O", "Q4_2", "Q4_3", "Q5_0", "Q5_1", "Q8_0", "Q8_1", "Q2_K",
     "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_K"});

constexpr std::uint32_t kOldVersion = 100;
constexpr std::uint32_t kVersion = 101;

}  // namespace

TensorFile read_rwkv_cpp(std::shared_ptr<const ByteSource> source) {
  TensorFile file{.container = Container::RwkvCpp, .source = std::move(source)};
  Cursor cursor(*file.source);
  cursor.skip(4);
  const auto version = cursor.number<std::uint32_t>();
  if (version != kOldVersion && version != kVersion) {
    fail(ErrorCode::Unsupported,
         "{} is a ggmf file of version {}, but those of rwkv.cpp have {} or {}. Use an RWKV model.",
         file.source->name(), version, kOldVersion, kVersion);
  }
  cursor.skip(16);
  do {
    check_tensor_count(*file.source, file.tensors.size() + 1);
    const auto rank = cursor.number<std::uint32_t>();
    const auto name_length = cursor.number<std::uint32_t>();
    const std::string type = ggml_type_name(kTensorTypes, cursor.number<std::uint32_t>());
    if (version == kOldVersion && type.starts_with('Q')) {
      fail(ErrorCode::Unsupported,
           "{} holds {} blocks in the layout of version {}, which rwkv.cpp gave up in 2023. "
           "Quantise the model again, or use its .pth.",
           file.source->name(), type, version);
    }
    const Shape shape = cursor.shape<std::int32_t>(fmt::format("#{}", file.tensors.size()), rank);
    const std::string name = cursor.text(name_length);
    cursor.skip(add_ggml_tensor(file, name, type, shape, cursor.position()).length);
  } while (cursor.position() < file.source->size());
  return file;
}

}  // namespace godwit
