// Clang 19 includes this header, which CUDA 13 no longer has. Here it declares what nvcc has and
// Clang lacks. Kernels are only parsed, so what only they call needs no definition.

template <class T>
__device__ T __ldcg(const T*);
template <class T>
__device__ T __ldcs(const T*);
template <class T>
__device__ void __stcg(T*, T);
template <class T>
__device__ void __stcs(T*, T);

// Clang would refuse alignas() after it.
#undef __shared__
#define __shared__

inline int max(int a, int b) { return a > b ? a : b; }
inline int min(int a, int b) { return a < b ? a : b; }
