// A slab heap for CUDA kernels. Link with the slabheap.ptx that was exported beside this file:
//
//   nvcc -arch=native -dc slabheap.ptx
//   nvcc -arch=native -rdc=true program.cu slabheap.o
#pragma once

#include <cuda_runtime.h>

// A heap is the address of its memory. Pass it to kernels as it is.
struct slabheap;

// Device code. Any thread may allocate, under any divergence, and any thread of any later kernel
// may free the block.
extern "C" {
// A block of at least `size` bytes at a multiple of 16. Null if `size` is 0 or there is no room.
__device__ void* slabheap_malloc(slabheap* heap, size_t size);
// The same at a multiple of `align`. Null if that is not a power of two up to 64 KiB.
__device__ void* slabheap_malloc_aligned(slabheap* heap, size_t size, size_t align);
// Ignores null. Any other pointer that is no live block leaves the heap as it was, and is counted.
__device__ void slabheap_free(slabheap* heap, void* block);
// That count.
__device__ unsigned long long slabheap_bad_frees(slabheap* heap);
}

namespace slabheap_detail {
constexpr size_t smallest = @SMALLEST@;
constexpr size_t largest = @LARGEST@;

extern "C" __device__ void slabheap_clear(slabheap*, size_t size, unsigned multiprocessors,
                                          unsigned part, unsigned parts);
extern "C" __device__ void slabheap_initialise(slabheap*, size_t size, unsigned multiprocessors);

static __global__ void clear(slabheap* heap, size_t size, unsigned multiprocessors) {
  slabheap_clear(heap, size, multiprocessors, blockIdx.x * blockDim.x + threadIdx.x,
                 gridDim.x * blockDim.x);
}

static __global__ void initialise(slabheap* heap, size_t size, unsigned multiprocessors) {
  slabheap_initialise(heap, size, multiprocessors);
}
}  // namespace slabheap_detail

// Makes an empty heap, in the order of `stream`, in `size` bytes of the current device's memory
// that the caller owns. This also resets a heap. Gives cudaErrorInvalidValue if `heap` is null or
// not aligned to 8, or if `size` is under 64.25 KiB or over 512 GiB.
static inline cudaError_t slabheap_init(slabheap* heap, size_t size, cudaStream_t stream = 0) {
  using namespace slabheap_detail;
  if (!heap || reinterpret_cast<size_t>(heap) % 8 || size < smallest || size > largest)
    return cudaErrorInvalidValue;
  int device, multiprocessors;
  if (cudaError_t error = cudaGetDevice(&device)) return error;
  if (cudaError_t error =
          cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device))
    return error;
  void* arguments[] = {&heap, &size, &multiprocessors};
  if (cudaError_t error = cudaLaunchKernel(clear, multiprocessors, 256, arguments, 0, stream))
    return error;
  return cudaLaunchKernel(initialise, 1, 1, arguments, 0, stream);
}

// Allocates `size` bytes, metadata included, and makes a heap there that any stream can use at
// once. On an error `*heap` is null.
static inline cudaError_t slabheap_create(slabheap** heap, size_t size) {
  *heap = nullptr;
  cudaError_t error = cudaMalloc(heap, size);
  if (!error) error = slabheap_init(*heap, size);
  if (!error) error = cudaStreamSynchronize(0);
  if (error) {
    cudaFree(*heap);
    *heap = nullptr;
  }
  return error;
}

// Gives back the memory of a heap from slabheap_create, with all its blocks.
static inline cudaError_t slabheap_destroy(slabheap* heap) { return cudaFree(heap); }
