"""The way from `matmul`, the convolutions and `explain` to the C++ library."""
