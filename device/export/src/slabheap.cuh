// A slab heap for CUDA kernels. Link with the slabheap.ptx that was exported beside this file:
//
//   nvcc -arch=native -dc slabheap.ptx
//   nvcc -arch=native -rdc=true program.cu slabheap.o
//
// Every name here, of a parameter too, starts with "slabheap", so that none meets one of yours.
#pragma once

// CUDA spells these: blockIdx.x, and the attributes behind __device__ and __global__.
#pragma push_macro("x")
#pragma push_macro("device")
#pragma push_macro("global")
#undef x
#undef device
#undef global

#include <cuda_runtime.h>

// A heap is the address of its memory. Pass it to kernels as it is.
struct slabheap;

// Device code. Any thread may allocate, under any divergence, and any thread of any later kernel
// may free the block.
extern "C" {
// A block of at least `size` bytes at a multiple of 16. Null if `size` is 0 or there is no room.
__device__ void* slabheap_malloc(slabheap*, size_t /* size */);
// The same at a multiple of `align`. Null if that is not a power of two up to 64 KiB.
__device__ void* slabheap_malloc_aligned(slabheap*, size_t /* size */, size_t /* align */);
// Ignores null. Any other pointer that is no live block leaves the heap as it was, and is counted.
__device__ void slabheap_free(slabheap*, void* /* block */);
// That count.
__device__ unsigned long long slabheap_bad_frees(slabheap*);
}

namespace slabheap_detail {
extern "C" __device__ void slabheap_clear(slabheap*, size_t /* size */, unsigned /* SMs */,
                                          unsigned /* part */, unsigned /* parts */);
extern "C" __device__ void slabheap_initialise(slabheap*, size_t /* size */, unsigned /* SMs */);

static __global__ void slabheap_clear_kernel(slabheap* slabheap_heap, size_t slabheap_size,
                                             unsigned slabheap_sms) {
  slabheap_clear(slabheap_heap, slabheap_size, slabheap_sms, blockIdx.x * blockDim.x + threadIdx.x,
                 gridDim.x * blockDim.x);
}

static __global__ void slabheap_initialise_kernel(slabheap* slabheap_heap, size_t slabheap_size,
                                                  unsigned slabheap_sms) {
  slabheap_initialise(slabheap_heap, slabheap_size, slabheap_sms);
}
}  // namespace slabheap_detail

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
    slabheap_error = cudaLaunchKernel(slabheap_detail::slabheap_clear_kernel, slabheap_sms, 256,
                                      slabheap_arguments, 0, slabheap_stream);
  if (!slabheap_error)
    slabheap_error = cudaLaunchKernel(slabheap_detail::slabheap_initialise_kernel, 1, 1,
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

#pragma pop_macro("x")
#pragma pop_macro("device")
#pragma pop_macro("global")
