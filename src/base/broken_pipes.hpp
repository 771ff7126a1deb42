#pragma once

namespace godwit {

/// Blocks SIGPIPE in this thread, so that a write to a closed socket returns an error.
void survive_broken_pipes();

}  // namespace godwit
