// Runs several prompts at once, which the engine batches, and pulls each one's pieces.
//
//   example_many_jobs [MODEL]

#include <iostream>

#include <godwit/jobs/text.hpp>

namespace jobs = godwit::jobs;

int main(int argc, char** argv) try {
  const jobs::TextJobs text = jobs::text_jobs(argc > 1 ? argv[1] : "demo");
  const jobs::TextSettings settings{.sampling = {.temperature = 0}, .stop = {"."}};

  std::vector<std::pair<std::string, jobs::Stream<godwit::Piece>>> streams;
  for (const std::string prompt : {"A river is", "A computer is", "A rainbow is"})
    streams.emplace_back(prompt, text.infer(prompt, settings).spawn());

  for (auto& [prompt, stream] : streams) {
    std::cout << prompt;
    for (const godwit::Piece& piece : stream) std::cout << piece.text;
    std::cout << " [" << stream.join().usage.generated_tokens << " tokens]\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
