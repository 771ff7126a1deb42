// Reads each layer's output with a host callback.
//
//   example_layer_outputs [MODEL]

#include <cmath>
#include <iostream>

#include <godwit/model.hpp>

namespace {

void report(int layer, const godwit::HostRows& rows) {
  double squares = 0;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (const float value : rows[row]) squares += value * value;
  }
  std::cout << "layer " << layer << ": " << rows.size() << " rows of " << rows.width
            << ", root mean square "
            << std::sqrt(squares / static_cast<double>(rows.size() * rows.width)) << '\n';
}

/// Runs once for each layer, as the model loads. The callback then runs in every step.
void watch_output(godwit::HookSite& site) {
  site.on_host({site.buffer("x")},
               [layer = site.layer()](std::span<const godwit::HostRows> buffers) {
                 report(layer, buffers[0]);
               });
}

}  // namespace

int main(int argc, char** argv) try {
  godwit::ModelOptions options;
  options.hooks.push_back({.point = godwit::HookPoint::PostFfn, .build = watch_output});
  const godwit::Model model(argc > 1 ? argv[1] : "demo", options);
  godwit::Session(model).feed(model.tokenize("A rainbow is"));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
