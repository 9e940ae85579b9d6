"""What makes inner loops fast. Nothing else touches LLVM or the internals of numba."""
