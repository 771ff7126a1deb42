#pragma once

namespace godwit {

/// Sends the process SIGTERM once its standard input ends, and discards the input until then. If a
/// parent holds the other end of a pipe, this process thus ends with the parent, however that dies.
void terminate_at_end_of_input();

}  // namespace godwit
