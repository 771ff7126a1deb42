#include "base/abort_guard.hpp"

#include <csetjmp>
#include <csignal>

namespace godwit {
namespace {

thread_local sigjmp_buf* landing = nullptr;
struct sigaction previous_action;

void on_abort(int signal) {
  if (landing != nullptr) siglongjmp(*landing, 1);
  ::sigaction(signal, &previous_action, nullptr);
  static_cast<void>(::raise(signal));
}

bool install_handler() {
  struct sigaction action{};
  action.sa_handler = on_abort;
  action.sa_flags = SA_NODEFER;  // The long jump then has no signal mask to restore.
  return ::sigaction(SIGABRT, &action, &previous_action) == 0;
}

}  // namespace

bool survives_abort(const std::function<void()>& call) {
  [[maybe_unused]] static const bool installed = install_handler();
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    landing = nullptr;
    return false;
  }
  landing = &here;
  call();
  landing = nullptr;
  return true;
}

}  // namespace godwit
