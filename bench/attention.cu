// examples/attention.cu as a shared library, for attention.py.
#define main check_example
#include "../examples/attention.cu"
#undef main

extern "C" void run_attention(f16* q, f16* k, f16* v, f16* o, int heads, int length, int size, bool causal,
                              void* stream) {
  const auto view = [&](f16* data) { return row_major(data, length, size).batched(heads); };
  attention(view(q), view(k), view(v), view(o), causal, stream);
}
