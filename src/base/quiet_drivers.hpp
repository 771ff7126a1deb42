#pragma once

namespace godwit {

/// Keeps graphics drivers from printing about a desktop that is not there. It changes the
/// environment, so a program calls it before it starts any thread.
void quiet_drivers();

}  // namespace godwit
