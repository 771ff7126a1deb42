#pragma once

namespace godwit {

/// Sends the process SIGTERM once its standard input ends, and discards what comes before. A parent
/// that holds the other end of a pipe so takes the process with it, however it dies.
void terminate_at_end_of_input();

}  // namespace godwit
