#include "server/core/model_files.hpp"

#include "base/file_source.hpp"
#include "formats/own_file.hpp"
#include "godwit/error.hpp"
#include "model/definition.hpp"

namespace godwit::server {
namespace {

template <class Read>
auto from_index(const std::filesystem::path& file, const Read& read)
    -> std::optional<std::invoke_result_t<Read, const TensorFile&>> {
  // Reading from a pipe would consume its data.
  if (std::error_code ignored; !is_regular_file(file, ignored)) return std::nullopt;
  try {
    return read(open_tensor_file(file_source(file)));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

bool is_saved_model(const std::filesystem::path& file) {
  return from_index(file, [](const TensorFile& index) { return own_kind(index) == "model"; })
      .value_or(false);
}

std::optional<ModelInfo> peek_at_model(const std::filesystem::path& file) {
  return from_index(
      file, [](const TensorFile& index) { return define_model(read_checkpoint(index)).info; });
}

}  // namespace godwit::server
