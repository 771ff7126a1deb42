// Steers a model with a vector: the difference between its residual streams on a text in capitals
// and on the same in lower case, added on the device to every token at one layer.
//
//   example_steering [MODEL]

#include <algorithm>
#include <iostream>

#include <godwit/model.hpp>

namespace {

constexpr int kLayer = 2;

/// The mean of the layer's output over a text.
std::vector<float> mean_output(const std::string& name, std::string_view text) {
  std::vector<float> mean;
  const godwit::HostCallback average = [&](std::span<const godwit::HostRows> buffers) {
    const godwit::HostRows& rows = buffers[0];
    mean.assign(rows.width, 0);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (std::size_t i = 0; i < rows.width; ++i)
        mean[i] += rows[row][i] / static_cast<float>(rows.size());
    }
  };
  godwit::ModelOptions options;
  options.hooks.push_back({godwit::HookPoint::PostFfn, kLayer, [&](godwit::HookSite& site) {
                             site.on_host({site.buffer("x")}, average);
                           }});
  const godwit::Model model(name, options);
  godwit::Session(model).feed(model.tokenize(text));
  return mean;
}

std::string write_steered(const std::string& name, const std::vector<float>& direction,
                          float strength) {
  const auto steer = [&](godwit::HookSite& site) {
    const godwit::HookSite::Buffer x = site.buffer("x");
    site.multiply_add(x, direction, strength, x);
  };
  godwit::ModelOptions options;
  options.hooks.push_back({godwit::HookPoint::PostFfn, kLayer, steer});
  const godwit::Model model(name, options);

  godwit::Session session(model);
  std::vector<std::int32_t> tokens = model.tokenize("A river is");
  std::vector<float> logits = session.feed(tokens);
  for (int n = 0; n < 40; ++n) {
    tokens.push_back(static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin()));
    logits = session.feed(std::span(tokens).last(1));
  }
  return model.detokenize(tokens);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string name = argc > 1 ? argv[1] : "demo";
  std::vector<float> direction =
      mean_output(name, "THE NATO AND UNESCO OF THE USA OR THE UK, DNA, RNA AND HIV");
  const std::vector<float> plain =
      mean_output(name, "the army and navy of the state or the king, men, ships and guns");
  std::ranges::transform(direction, plain, direction.begin(), std::minus<>());
  for (const float strength : {0.0F, 1.0F, 2.0F}) {
    std::cout << "strength " << strength << ": " << write_steered(name, direction, strength)
              << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
