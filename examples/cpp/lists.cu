// Each thread builds a linked list on the heap, and another thread of a later kernel frees it.
//
//   slabheap export .
//   nvcc -arch=native -I. lists.cu && ./a.out
#include <cstdio>
#include <cstdlib>

#include "slabheap.cuh"

constexpr unsigned BLOCKS = 64, BLOCK_SIZE = 1024, THREADS = BLOCKS * BLOCK_SIZE;

struct Node {
  Node* next;
  unsigned value;
};

__device__ Node* lists[THREADS];
__managed__ unsigned long long total, bad_frees;

// The list of thread `i` holds 1 to `i % 16`.
__global__ void build(slabheap* heap) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned value = 1; value <= i % 16; value++) {
    Node* node = static_cast<Node*>(slabheap_malloc(heap, sizeof(Node)));
    if (!node) return;
    *node = {lists[i], value};
    lists[i] = node;
  }
}

__global__ void consume(slabheap* heap) {
  Node*& list = lists[THREADS - 1 - (blockIdx.x * blockDim.x + threadIdx.x)];
  while (Node* node = list) {
    atomicAdd(&total, node->value);
    list = node->next;
    slabheap_free(heap, node);
  }
}

__global__ void audit(slabheap* heap) { bad_frees = slabheap_bad_frees(heap); }

static void check(cudaError_t error) {
  if (!error) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(1);
}

int main() {
  slabheap* heap;
  check(slabheap_create(&heap, 64 << 20));
  build<<<BLOCKS, BLOCK_SIZE>>>(heap);
  consume<<<BLOCKS, BLOCK_SIZE>>>(heap);
  audit<<<1, 1>>>(heap);
  check(cudaDeviceSynchronize());
  check(slabheap_destroy(heap));

  unsigned long long expected = 0;
  for (unsigned i = 0; i < THREADS; i++) expected += i % 16 * (i % 16 + 1) / 2;
  printf("sum %llu of %llu, %llu bad frees\n", total, expected, bad_frees);
  return total != expected || bad_frees;
}
