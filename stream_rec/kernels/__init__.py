"""What kernels are written in. Every use of the internals of numba and LLVM is in this package."""
