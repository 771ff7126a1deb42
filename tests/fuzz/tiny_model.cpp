#include "fuzz/tiny_model.hpp"

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "support/models.hpp"

namespace godwit::fuzz {

Checkpoint tiny_checkpoint(reference::Version version, int layers, int vocabulary) {
  return test::checkpoint_of(
      reference::random_model(version, {vocabulary, 8, layers, 4, 6, 2, 3, 2, 3}, 1));
}

const Model& tiny_model() {
  static const Model model = [] {
    const ModelOptions options{.device = "cpu", .threads = 1};
    const ModelSource source{.checkpoint = tiny_checkpoint(reference::Version::V7, 1, 256),
                             .name = "tiny-g1"};
    return assemble_model(source, load_onto(choose_device(options), source.checkpoint, options),
                          byte_tokenizer(), options);
  }();
  return model;
}

}  // namespace godwit::fuzz
