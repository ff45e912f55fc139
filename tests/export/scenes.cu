// What programs do with CUDA's heap, from the host. The argument chooses one scene.
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

extern "C" __global__ void idle() {}
// Each is in a file of its own, or `idle` stands for both.
#ifdef NEVER_ALLOCATES
#define allocate idle
#define release idle
#else
extern "C" __global__ void allocate();
extern "C" __global__ void release();
#endif

static void set(size_t mib) {
  size_t size;
  int error = cudaDeviceSetLimit(cudaLimitMallocHeapSize, mib << 20);
  cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize);
  printf("set gives %d, and the size is %zu MiB\n", error, size >> 20);
}

int main(int, char** arguments) {
  std::string scene = arguments[1];
  if (scene == "files") {
    allocate<<<1, 1>>>();
    release<<<1, 1>>>();
  } else if (scene == "limit") {
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    idle<<<1, 1>>>();
    set(64);
    allocate<<<1, 1>>>();
    set(32);
  } else if (scene == "devices") {
    set(16);
    cudaLaunchKernel(allocate, 1, 1, nullptr);
    cudaSetDevice(1);
    cudaLaunchCooperativeKernel(allocate, 1, 1, nullptr);
    cudaDeviceReset();
    cudaLaunchConfig_t launch = {};
    cudaLaunchKernelEx(&launch, release);
  } else if (scene == "graphs") {
    cudaGraphLaunch(reinterpret_cast<cudaGraphExec_t>(allocate), 0);
    cudaSetDevice(1);
    cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal);
    allocate<<<1, 1>>>();
  } else if (scene == "threads") {
    std::vector<std::thread> threads;
    for (int n = 0; n < 3; n++) threads.emplace_back([] { release<<<1, 1>>>(); });
    for (auto& thread : threads) thread.join();
  } else if (scene == "full") {
    set(2048);
    allocate<<<1, 1>>>();
    printf("the last error is %d\n", cudaGetLastError());
  }
}
