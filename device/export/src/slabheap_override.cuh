// Puts a CUDA program on a slab heap, with no change to its source:
//
//   nvcc -include slabheap_override.cuh program.cu
//
// In device code, malloc, free and every form of new and delete then use one heap for each device.
// cudaLimitMallocHeapSize is its size. Host code keeps the C library's. Give the flag to every file
// that allocates or frees in device code. With SLABHEAP_REPORT=1 in its environment, the program
// prints its failed requests and bad frees when it ends.
//
// A heap is made when the program first launches a kernel, if any of its kernels allocates. For
// that, this header comes between the program and the runtime's functions that launch.
#pragma once
#ifdef __CUDACC__
#ifdef __CUDACC_RTC__
#error "NVRTC has no host code to make the heap: use slabheap.cuh"
#endif

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "slabheap.cuh"

// A copy of the start of the heap's memory. Only a file that allocates has one, and the host finds
// it by its mangled name.
inline __device__ unsigned long long* slabheap_binding() {
  static __constant__ unsigned long long slabheap_words[@BINDING_WORDS@];
  return slabheap_words;
}
#define slabheap_binding_name "_ZZ16slabheap_bindingvE14slabheap_words"

#ifdef __CUDA_ARCH__
static __device__ __forceinline__ size_t slabheap_bound() {
  size_t slabheap_address = __cvta_generic_to_constant(slabheap_binding());
  // The compiler sees no write to it, and would take it for 0.
  unsigned slabheap_has_heap;
  asm("ld.const.u32 %0, [%1];" : "=r"(slabheap_has_heap) : "l"(slabheap_address + 8 * @HAS_HEAP@));
  if (!slabheap_has_heap) {
    __assert_fail("slabheap has no heap yet: call slabheap_override_heap before this launch",
                  "slabheap_override.cuh", __LINE__, "malloc");
    __builtin_unreachable();
  }
  return slabheap_address;
}

// As with new, a request for no bytes gets a block of its own.
slabheap_function void* slabheap_bound_malloc(size_t slabheap_size) {
  slabheap_run(slabheap_ptx_malloc, ".const", slabheap_bound(), "l"(slabheap_size + !slabheap_size));
  return slabheap_result;
}

slabheap_function void* slabheap_bound_malloc_aligned(size_t slabheap_size, size_t slabheap_align) {
  slabheap_run(slabheap_ptx_malloc_aligned, ".const", slabheap_bound(),
               "l"(slabheap_size + !slabheap_size), "l"(slabheap_align));
  return slabheap_result;
}

slabheap_function void slabheap_bound_free(void* slabheap_block) {
  slabheap_run(slabheap_ptx_free, ".const", slabheap_bound(), "l"(slabheap_block));
}

// Definitions at link time would not do: a call of one through a pointer jumps to a wild address.
extern "C" inline __device__ void* malloc(size_t slabheap_size) noexcept {
  return slabheap_bound_malloc(slabheap_size);
}

extern "C" inline __device__ void* __nv_aligned_device_malloc_impl(size_t slabheap_size,
                                                                   size_t slabheap_align) {
  return slabheap_bound_malloc_aligned(slabheap_size, slabheap_align);
}

extern "C" inline __device__ void free(void* slabheap_block) noexcept {
  slabheap_bound_free(slabheap_block);
}

// Each defines the single form and the array's.
#define slabheap_new(slabheap_call, ...)                                    \
  inline __device__ void* operator new(__VA_ARGS__) { return slabheap_call; } \
  inline __device__ void* operator new[](__VA_ARGS__) { return slabheap_call; }
#define slabheap_delete(...)                                                             \
  inline __device__ void operator delete(__VA_ARGS__) noexcept { free(slabheap_block); } \
  inline __device__ void operator delete[](__VA_ARGS__) noexcept { free(slabheap_block); }

// C++ would not have them inline.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 2620
slabheap_new(malloc(slabheap_size), size_t slabheap_size)
slabheap_delete(void* slabheap_block)
#if __cplusplus >= 201402L
slabheap_delete(void* slabheap_block, size_t)
#endif
#ifdef __cpp_aligned_new
slabheap_new(slabheap_bound_malloc_aligned(slabheap_size, size_t(slabheap_align)),
             size_t slabheap_size, std::align_val_t slabheap_align)
slabheap_delete(void* slabheap_block, std::align_val_t)
slabheap_delete(void* slabheap_block, size_t, std::align_val_t)
#endif
#pragma nv_diagnostic pop

cudaError_t slabheap_override_heap(slabheap**);
#else
#include "slabheap_override_host.cuh"
#endif
#endif
