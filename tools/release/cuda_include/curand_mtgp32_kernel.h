// Clang includes this header of cuRAND, which Godwit does not need.
