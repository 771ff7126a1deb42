#include "base/broken_pipes.hpp"

#include <csignal>

namespace godwit {

void survive_broken_pipes() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace godwit
