// Holds a conversation, and prints each reply as it comes.
//
//   example_chat [MODEL]

#include <iostream>

#include <godwit/jobs/text.hpp>

namespace jobs = godwit::jobs;

int main(int argc, char** argv) try {
  const jobs::TextJobs text = jobs::text_jobs(argc > 1 ? argv[1] : "demo");
  const jobs::Conversation conversation;
  const jobs::TextSettings greedy{.sampling = {.temperature = 0}};
  for (const char* question : {"What is a river?", "What is a computer?"}) {
    std::cout << question << '\n';
    text.infer(conversation.say(question), greedy).run(jobs::PrintText()).check();
    std::cout << "\n\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
