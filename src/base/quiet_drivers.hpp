#pragma once

namespace godwit {

/// Keeps graphics drivers from printing about a desktop that is not there. It leaves the
/// environment alone, so a library may call it, from any thread.
void quiet_drivers();

}  // namespace godwit
