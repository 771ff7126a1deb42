#pragma once

namespace godwit {

/// From now on, this thread's writes to a closed socket fail, rather than end the process.
void survive_broken_pipes();

}  // namespace godwit
