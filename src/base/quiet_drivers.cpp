#include "base/quiet_drivers.hpp"

#include <cstdlib>

#include "base/system.hpp"

namespace godwit {

void quiet_drivers() {
  // Mesa's layer asks Wayland which GPU drives the screen.
  if (!environment("XDG_RUNTIME_DIR")) ::setenv("NODEVICE_SELECT", "1", 0);
}

}  // namespace godwit
