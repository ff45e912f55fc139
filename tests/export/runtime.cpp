// Stands in for the CUDA runtime and the driver, and prints what the override header asks of them.
// It runs no kernel. Device memory is host memory.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {
struct Module {
  bool allocates;
  // For each device.
  void* bindings[2][32];
};
struct Kernel {
  Module* module;
  std::string name;
};
std::map<const void*, Kernel>& kernels() {
  static auto* all = new std::map<const void*, Kernel>;
  return *all;
}
thread_local int device;
thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
bool is_capturing;
cudaError_t last_error;

cudaError_t launch(const void* function, void** arguments) {
  Kernel& kernel = kernels().at(function);
  if (kernel.name.find("slabheap_initialise") != std::string::npos) {
    // Every word of the descriptor points to zeros, as its metadata's address must.
    void** heap = *static_cast<void***>(arguments[0]);
    for (int n = 0; n < 32; n++) heap[n] = heap + 32;
  } else if (kernel.name.find("slabheap_clear") == std::string::npos) {
    auto* words = static_cast<unsigned long long*>(kernel.module->bindings[device][0]);
    printf("%s on %d %s\n", kernel.name.c_str(), device, words ? "with a heap" : "with none");
    // All its counts are then 3.
    if (kernel.name == "allocate" && words) std::fill(words, words + 256, 3);
  }
  return cudaSuccess;
}
}  // namespace

extern "C" {
void** __cudaRegisterFatBinary(void* wrapper) {
  char* binary = static_cast<char**>(wrapper)[1];
  size_t size = reinterpret_cast<size_t*>(binary)[1];
  const char name[] = "_ZZ16slabheap_bindingvE14slabheap_words";
  return reinterpret_cast<void**>(new Module{memmem(binary, size, name, sizeof name) != nullptr, {}});
}
void __cudaRegisterFunction(Module* module, const void* function, const char* name) {
  kernels()[function] = {module, name};
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaInitModule() {}
unsigned __cudaPushCallConfiguration() { return 0; }
int __cudaPopCallConfiguration() { return 0; }
int __cudaGetKernel(const void** kernel, const void* function) { return *kernel = function, 0; }
cudaError_t __cudaLaunchKernel(const void* function, dim3, dim3, void** arguments) {
  return launch(function, arguments);
}
cudaError_t cudaLaunchKernel(const void* function, dim3, dim3, void** arguments, size_t, cudaStream_t) {
  return launch(function, arguments);
}
cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3, dim3, void** arguments, size_t,
                                        cudaStream_t) {
  return launch(function, arguments);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void* function, void** arguments) {
  return launch(function, arguments);
}
// A graph is its one kernel.
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t) { return launch(graph, nullptr); }

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* entry, const void* function) {
  *entry = reinterpret_cast<cudaFunction_t>(&kernels().at(function));
  return cudaSuccess;
}
int cuFuncGetModule(Module** module, Kernel* kernel) { return *module = kernel->module, 0; }
int cuModuleGetGlobal_v2(void** address, size_t*, Module* module, const char*) {
  return module->allocates ? (*address = module->bindings[device], 0) : 500;
}

cudaError_t cudaMalloc(void** address, size_t size) {
  if (is_capturing && mode != cudaStreamCaptureModeRelaxed) abort();
  printf("cudaMalloc of %zu MiB on %d\n", size >> 20, device);
  if (size > 1 << 30) return last_error = cudaErrorMemoryAllocation;
  return *address = calloc(size, 1), cudaSuccess;
}
cudaError_t cudaFree(void* address) { return free(address), puts("cudaFree"), cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  return memcpy(to, from, size), cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, size, kind);
}
cudaError_t cudaDeviceReset() {
  for (auto& [_, kernel] : kernels()) kernel.module->bindings[device][0] = nullptr;
  return cudaSuccess;
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t) {
  return printf("CUDA's limit %d is set\n", limit), cudaSuccess;
}
cudaError_t cudaDeviceGetLimit(size_t* size, cudaLimit) { return *size = 8 << 20, cudaSuccess; }
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
  return is_capturing = true, cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* other) {
  return std::swap(mode, *other), cudaSuccess;
}
cudaError_t cudaGetDevice(int* index) { return *index = device, cudaSuccess; }
cudaError_t cudaSetDevice(int index) { return device = index, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return *value = 4, cudaSuccess; }
cudaError_t cudaGetLastError() { return last_error; }
const char* cudaGetErrorString(cudaError_t) { return "an error"; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
}
