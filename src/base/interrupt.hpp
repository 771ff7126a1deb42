#pragma once

#include <memory>

namespace godwit {

/// While one lives, Ctrl-C does not end the process, and is only noted. There may be one at a time.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  /// Whether there was one since the last call.
  bool take();

 private:
  struct Previous;
  std::unique_ptr<Previous> previous_;
};

}  // namespace godwit
