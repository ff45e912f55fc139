// A plain CUDA program, which knows nothing of slabheap. Threads make objects with new, and those of
// a later kernel call and delete them. Build it on CUDA's heap, or on a slab heap:
//
//   nvcc -arch=native shapes.cu && ./a.out
//   slabheap export .
//   nvcc -arch=native -include slabheap_override.cuh shapes.cu && ./a.out
#include <cstdio>
#include <cstdlib>

constexpr unsigned BLOCKS = 64, BLOCK_SIZE = 1024, THREADS = BLOCKS * BLOCK_SIZE;

struct Shape {
  __device__ virtual unsigned perimeter() const = 0;
  __device__ virtual ~Shape() {}
};

struct Square : Shape {
  unsigned side;
  __device__ explicit Square(unsigned side) : side(side) {}
  __device__ unsigned perimeter() const override { return 4 * side; }
};

// Its sides are 1 to `count`.
struct Polygon : Shape {
  unsigned count, *sides;
  __device__ explicit Polygon(unsigned count) : count(count), sides(new unsigned[count]) {
    for (unsigned n = 0; n < count; n++) sides[n] = n + 1;
  }
  __device__ ~Polygon() override { delete[] sides; }
  __device__ unsigned perimeter() const override {
    unsigned sum = 0;
    for (unsigned n = 0; n < count; n++) sum += sides[n];
    return sum;
  }
};

__device__ Shape* shapes[THREADS];
__managed__ unsigned long long total;

__global__ void make() {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  shapes[i] = i % 2 ? static_cast<Shape*>(new Square(i % 16)) : new Polygon(3 + i % 16);
}

__global__ void consume() {
  Shape* shape = shapes[THREADS - 1 - (blockIdx.x * blockDim.x + threadIdx.x)];
  atomicAdd(&total, shape->perimeter());
  delete shape;
}

static void check(cudaError_t error) {
  if (!error) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(1);
}

int main() {
  check(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
  make<<<BLOCKS, BLOCK_SIZE>>>();
  consume<<<BLOCKS, BLOCK_SIZE>>>();
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());

  unsigned long long expected = 0;
  for (unsigned i = 0; i < THREADS; i++)
    expected += i % 2 ? 4 * (i % 16) : (3 + i % 16) * (4 + i % 16) / 2;
  printf("perimeters %llu of %llu\n", total, expected);
  return total != expected;
}
