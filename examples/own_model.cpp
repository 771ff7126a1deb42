// Serves a model that is not RWKV, with a blocking handler and a listener of its own.

#include <iostream>
#include <map>
#include <sstream>

#include <godwit/jobs/inference.hpp>

namespace jobs = godwit::jobs;

namespace {

struct Dictionary {
  std::map<std::string, std::string> words;
  int lookups = 0;

  std::string look_up(const std::string& word, const std::string& fallback) {
    ++lookups;
    return words.contains(word) ? words.at(word) : fallback;
  }
};

void translate(const jobs::In<std::string>& sentence, const jobs::State<std::string>& fallback,
               const jobs::ModelAccessor<Dictionary>& model,
               const jobs::OutStream<std::string>& out) {
  std::istringstream words(sentence.value);
  for (std::string word; words >> word;) {
    const auto look_up = [&](Dictionary& own) { return own.look_up(word, fallback.value); };
    if (!out.emit(model.submit(look_up))) return;  // The job was cancelled.
  }
}

struct PrintAndCount {
  int count = 0;

  void on_text(std::string_view word) { std::cout << (count++ > 0 ? " " : "") << word; }
  int on_finished(const godwit::Outcome&) { return count; }
};

}  // namespace

int main() try {
  const Dictionary dutch{{{"the", "de"}, {"godwit", "grutto"}}};
  auto translator = jobs::Builder<Dictionary>::with_model(dutch).build(translate);

  auto job = translator.infer("the godwit flies").with_state("?").spawn(PrintAndCount());
  const int words = job.result().get();
  const Dictionary used = std::move(translator).into_model();
  std::cout << ": " << words << " words, " << used.lookups << " lookups\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
