#include "base/input_watch.hpp"

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include <unistd.h>

namespace godwit {

void terminate_at_end_of_input() {
  std::thread([] {
    std::array<char, 256> ignored{};
    for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);)
      count = ::read(STDIN_FILENO, ignored.data(), ignored.size());
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

}  // namespace godwit
