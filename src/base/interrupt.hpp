#pragma once

#include <memory>

namespace godwit {

/// While an instance lives, Ctrl-C is recorded and does not end the process. Only one may exist at
/// a time.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  /// Whether Ctrl-C was pressed since the last call.
  bool take();

 private:
  struct Previous;
  std::unique_ptr<Previous> previous_;
};

}  // namespace godwit
