#include "base/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace godwit {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

struct InterruptCatcher::Previous {
  struct sigaction action{};
};

InterruptCatcher::InterruptCatcher() : previous_(std::make_unique<Previous>()) {
  interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, &previous_->action);
}

InterruptCatcher::~InterruptCatcher() { ::sigaction(SIGINT, &previous_->action, nullptr); }

bool InterruptCatcher::take() { return interrupted.exchange(false); }

}  // namespace godwit
