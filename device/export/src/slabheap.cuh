// A slab heap for CUDA kernels. Include this file: there is nothing to link. It compiles under
// NVRTC too. To replace malloc and new with no change to a program, see slabheap_override.cuh.
//
// Each file gets one copy of each function that it calls. Define slabheap_inline before the include
// to have a copy at each call instead, which takes about half a second to compile.
//
// Every name here, of a parameter too, starts with "slabheap", so that none meets one of yours.
#pragma once

#ifndef __CUDACC_RTC__
// CUDA spells these: blockIdx.x, and the attributes behind __device__ and __global__.
#pragma push_macro("x")
#pragma push_macro("device")
#pragma push_macro("global")
#pragma push_macro("noinline")
#pragma push_macro("always_inline")
#undef x
#undef device
#undef global
#undef noinline
#undef always_inline

#include <cuda_runtime.h>
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "slabheap needs -arch=sm_70 or later"
#endif

// A heap is the address of its memory. Pass it to kernels as it is.
struct slabheap;

// What has gone wrong on a heap since it was made.
struct slabheap_faults {
  // Requests that got null, and the most bytes that one of them asked for.
  unsigned long long slabheap_failed_requests, slabheap_largest_failed_request;
  // Frees that named no live block, and the first such address.
  unsigned long long slabheap_bad_frees, slabheap_first_bad_free;
};

// With -rdc, a function that is not inlined takes so many registers that blocks of 1,024 threads
// cannot launch, unless it can be given a limit.
#if defined(slabheap_inline) || (defined(__CUDACC_RDC__) && !defined(__local_maxnreg__))
#define slabheap_function static __device__ __forceinline__
#elif defined(__CUDACC_RDC__)
// Not static, or the compiler would make a copy for constant arguments, and lose the limit.
#define slabheap_function inline __device__ __noinline__ __local_maxnreg__(40)
#else
#define slabheap_function static __device__ __noinline__
#endif

// Runs one of the allocator's functions, on the heap that is described at an address in some state
// space. The result goes to slabheap_result.
#ifdef __CUDA_ARCH__
#define slabheap_run(slabheap_name, slabheap_space, slabheap_address, ...) \
  __attribute__((__unused__)) void* slabheap_result;                       \
  asm volatile(slabheap_name(slabheap_space)                               \
               : "=l"(slabheap_result)                                     \
               : "l"(slabheap_address), __VA_ARGS__                        \
               : "memory")
@PTX@
#else
#define slabheap_run(...) __attribute__((__unused__)) void* slabheap_result = nullptr
#endif

// Device code. Any thread may allocate, under any divergence, and any thread of any later kernel
// may free the block.

// A block of at least that many bytes at a multiple of 16. Null if the size is 0 or there is no room.
slabheap_function void* slabheap_malloc(slabheap* slabheap_heap, size_t slabheap_size) {
  slabheap_run(slabheap_ptx_malloc, "", slabheap_heap, "l"(slabheap_size));
  return slabheap_result;
}

// The same at a multiple of an alignment. Null if that is not a power of two up to 64 KiB.
slabheap_function void* slabheap_malloc_aligned(slabheap* slabheap_heap, size_t slabheap_size,
                                                size_t slabheap_align) {
  slabheap_run(slabheap_ptx_malloc_aligned, "", slabheap_heap, "l"(slabheap_size),
               "l"(slabheap_align));
  return slabheap_result;
}

// Ignores null. Any other pointer that is no live block leaves the heap as it was, and is counted.
slabheap_function void slabheap_free(slabheap* slabheap_heap, void* slabheap_block) {
  slabheap_run(slabheap_ptx_free, "", slabheap_heap, "l"(slabheap_block));
}

// That count.
static __device__ inline unsigned long long slabheap_bad_frees(slabheap* slabheap_heap) {
  return reinterpret_cast<volatile unsigned long long**>(slabheap_heap)[@METADATA@][@BAD_FREES@];
}

// The two kernels that make a heap, which slabheap_init launches. Under NVRTC, launch the first on
// any grid of one dimension, and then the second on one thread. Both take the memory, its size in
// bytes, and the device's number of multiprocessors.
#ifdef __CUDACC_RTC__
#define slabheap_kernel extern "C" __global__
#else
#define slabheap_kernel static __global__
#endif

slabheap_kernel void slabheap_clear(slabheap* slabheap_heap, size_t slabheap_size,
                                    unsigned slabheap_sms) {
  slabheap_run(slabheap_ptx_clear, "", slabheap_heap, "l"(slabheap_heap), "l"(slabheap_size),
               "l"(size_t(slabheap_sms)), "l"(size_t(blockIdx.x * blockDim.x + threadIdx.x)),
               "l"(size_t(gridDim.x * blockDim.x)));
}

slabheap_kernel void slabheap_initialise(slabheap* slabheap_heap, size_t slabheap_size,
                                         unsigned slabheap_sms) {
  slabheap_run(slabheap_ptx_initialise, "", slabheap_heap, "l"(slabheap_heap), "l"(slabheap_size),
               "l"(size_t(slabheap_sms)));
}

#ifndef __CUDACC_RTC__
// Makes an empty heap, in the order of the stream, in that many bytes of the current device's
// memory that the caller owns. This also resets a heap. Gives cudaErrorInvalidValue if the heap is
// null or not aligned to 8, or if the size is under 64.25 KiB or over 512 GiB.
static inline cudaError_t slabheap_init(slabheap* slabheap_heap, size_t slabheap_size,
                                        cudaStream_t slabheap_stream = 0) {
  if (!slabheap_heap || reinterpret_cast<size_t>(slabheap_heap) % 8 ||
      slabheap_size < @SMALLEST@ || slabheap_size > @LARGEST@)
    return cudaErrorInvalidValue;
  int slabheap_device = 0, slabheap_sms = 0;
  void* slabheap_arguments[] = {&slabheap_heap, &slabheap_size, &slabheap_sms};
  cudaError_t slabheap_error = cudaGetDevice(&slabheap_device);
  if (!slabheap_error)
    slabheap_error =
        cudaDeviceGetAttribute(&slabheap_sms, cudaDevAttrMultiProcessorCount, slabheap_device);
  if (!slabheap_error)
    slabheap_error = cudaLaunchKernel(slabheap_clear, slabheap_sms, 256,
                                      slabheap_arguments, 0, slabheap_stream);
  if (!slabheap_error)
    slabheap_error = cudaLaunchKernel(slabheap_initialise, 1, 1,
                                      slabheap_arguments, 0, slabheap_stream);
  return slabheap_error;
}

// Allocates that many bytes, metadata included, and makes a heap there that any stream can use at
// once. On an error the heap is set to null.
static inline cudaError_t slabheap_create(slabheap** slabheap_heap, size_t slabheap_size) {
  *slabheap_heap = nullptr;
  cudaError_t slabheap_error = cudaMalloc(slabheap_heap, slabheap_size);
  if (!slabheap_error) slabheap_error = slabheap_init(*slabheap_heap, slabheap_size);
  if (!slabheap_error) slabheap_error = cudaStreamSynchronize(0);
  if (slabheap_error) {
    cudaFree(*slabheap_heap);
    *slabheap_heap = nullptr;
  }
  return slabheap_error;
}

// Gives back the memory of a heap from slabheap_create, with all its blocks.
static inline cudaError_t slabheap_destroy(slabheap* slabheap_heap) {
  return cudaFree(slabheap_heap);
}

// Copies one word of a heap's metadata to the host.
static inline cudaError_t slabheap_read_word(slabheap* slabheap_heap, size_t slabheap_index,
                                             unsigned long long* slabheap_word) {
  unsigned long long* slabheap_words = nullptr;
  cudaError_t slabheap_error =
      cudaMemcpy(&slabheap_words, reinterpret_cast<void**>(slabheap_heap) + @METADATA@, 8,
                 cudaMemcpyDeviceToHost);
  if (slabheap_error) return slabheap_error;
  return cudaMemcpy(slabheap_word, slabheap_words + slabheap_index, 8, cudaMemcpyDeviceToHost);
}

// Waits for the current device, and reads a heap's faults. A null heap has none.
static inline cudaError_t slabheap_read_faults(slabheap* slabheap_heap,
                                               slabheap_faults* slabheap_found) {
  size_t slabheap_indices[] = {@FAILED_REQUESTS@, @LARGEST_FAILED_REQUEST@, @BAD_FREES@, @FIRST_BAD_FREE@};
  unsigned long long slabheap_words[4] = {};
  cudaError_t slabheap_error = cudaDeviceSynchronize();
  for (int slabheap_n = 0; slabheap_heap && slabheap_n < 4 && !slabheap_error; slabheap_n++)
    slabheap_error =
        slabheap_read_word(slabheap_heap, slabheap_indices[slabheap_n], slabheap_words + slabheap_n);
  *slabheap_found = {slabheap_words[0], slabheap_words[1], slabheap_words[2], slabheap_words[3]};
  return slabheap_error;
}

#pragma pop_macro("x")
#pragma pop_macro("device")
#pragma pop_macro("global")
#pragma pop_macro("noinline")
#pragma pop_macro("always_inline")
#endif
