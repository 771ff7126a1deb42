#pragma once

#include <functional>

namespace godwit {

/// Calls into a library that reports failure by abort(), and returns false if it did. Its frames
/// are dropped without unwinding, so whatever it was working on must never be touched again.
/// An abort anywhere else still ends the process.
bool survives_abort(const std::function<void()>& call);

}  // namespace godwit
