"""Each thread of a CuPy raw kernel builds a list on a slab heap, sums it and frees it.

slabheap export . && python lists.py
"""

import cupy as cp
import numpy as np

SOURCE = r"""
#include "slabheap.cuh"

struct Node { Node* next; unsigned value; };

extern "C" __global__ void sum_lists(slabheap* heap, unsigned* sums) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  Node* list = nullptr;
  for (unsigned value = 1; value <= i % 16; value++)
    if (Node* node = (Node*)slabheap_malloc(heap, sizeof(Node))) {
      *node = {list, value};
      list = node;
    }
  while (Node* node = list) {
    sums[i] += node->value;
    list = node->next;
    slabheap_free(heap, node);
  }
}
"""


def main() -> None:
    module = cp.RawModule(code=SOURCE, options=("-I.",))
    heap = cp.empty(64 << 20, dtype=cp.uint8)
    multiprocessors = cp.cuda.Device().attributes["MultiProcessorCount"]
    arguments = (heap, np.uint64(heap.size), np.uint32(multiprocessors))
    module.get_function("slabheap_clear")((multiprocessors,), (256,), arguments)
    module.get_function("slabheap_initialise")((1,), (1,), arguments)

    sums = cp.zeros(64 * 1024, dtype=cp.uint32)
    module.get_function("sum_lists")((64,), (1024,), (heap, sums))
    lengths = cp.arange(sums.size) % 16
    cp.testing.assert_array_equal(sums, lengths * (lengths + 1) // 2)
    print("Every sum is right.")


if __name__ == "__main__":
    main()
