#include "server/core/model_origin.hpp"

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "api/saving.hpp"
#include "runtime/state.hpp"

namespace godwit::server {

ModelOrigin::ModelOrigin(const std::string& name, ModelOptions options, const std::string& id)
    : source_(open_source(name, options)), options_(std::move(options)) {
  // Read the tokenizer into memory, so that its path is never opened again.
  const ModelInfo info = define_model(source_.checkpoint).info;
  if (const auto file = tokenizer_file(source_, info, options_.tokenizer))
    source_.carried_tokenizer = memory_source(file->name(), file->read_all());
  if (!options_.tokenizer.empty()) source_.end_token.reset();
  source_.nearby_tokenizers.clear();
  options_.tokenizer.clear();
  if (!id.empty()) source_.name = id;
}

Model ModelOrigin::load(std::shared_ptr<Device> device) const {
  auto tokenizer = choose_tokenizer(source_, define_model(source_.checkpoint).info);
  return assemble_model(source_, load_onto(std::move(device), source_.checkpoint, options_),
                        std::move(tokenizer), options_);
}

void ModelOrigin::save(const std::filesystem::path& path,
                       const std::optional<ModelState>& state) const {
  ModelSource source = source_;
  if (state) {
    source.checkpoint =
        with_initial_state(source.checkpoint, define_model(source.checkpoint).program,
                           {state->values().begin(), state->values().end()});
  }
  write_model(source, options_, ModelFormat::Godwit, path);
}

}  // namespace godwit::server
