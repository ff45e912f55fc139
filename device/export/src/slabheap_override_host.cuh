// The host's part of slabheap_override.cuh: it makes a device's heap before the first launch there,
// and tells each file of the program where that is.
#pragma once

// A file that was compiled with the header.
struct slabheap_file {
  slabheap_file* slabheap_next;
  // Gives the address of its binding on the current device, or null if it never allocates.
  cudaError_t (*slabheap_find)(void**);
};

struct slabheap_device {
  slabheap* slabheap_heap;
  // What the program has set, or 0.
  size_t slabheap_limit;
  // The count of files when they were last bound here.
  unsigned slabheap_bound_files;
};

// One for the whole process. It has no constructor, since other files' may launch kernels.
struct slabheap_process {
  bool slabheap_is_locked, slabheap_will_report;
  slabheap_file* slabheap_files;
  // Those that have ever been loaded.
  unsigned slabheap_file_count;
  slabheap_device slabheap_devices[256];
};

__attribute__((__visibility__("default"))) inline slabheap_process& slabheap_state() {
  static slabheap_process slabheap_one;
  return slabheap_one;
}

// Whether this thread holds the lock. Its own launches then go straight to the runtime.
__attribute__((__visibility__("default"))) inline bool& slabheap_is_inside() {
  static thread_local bool slabheap_one;
  return slabheap_one;
}

// Not a std::mutex, whose header would bring many names into the program.
struct slabheap_lock {
  slabheap_lock() {
    while (__atomic_test_and_set(&slabheap_state().slabheap_is_locked, __ATOMIC_ACQUIRE)) {}
    slabheap_is_inside() = true;
  }
  ~slabheap_lock() {
    slabheap_is_inside() = false;
    __atomic_clear(&slabheap_state().slabheap_is_locked, __ATOMIC_RELEASE);
  }
};

#define slabheap_try(slabheap_call) \
  if (cudaError_t slabheap_failure = slabheap_call) return slabheap_failure

// Sends this file's calls of a function to slabheap_hook_NAME, and declares the function itself as
// slabheap_real_NAME. Then comes the hook's body. The runtime's header may have renamed it already.
#define slabheap_text(slabheap_name) #slabheap_name
#define slabheap_hook(slabheap_type, slabheap_name, ...)                                          \
  extern "C" slabheap_type slabheap_name(__VA_ARGS__)                                             \
      __asm__("slabheap_hook_" slabheap_symbol(slabheap_name));                                   \
  extern "C" slabheap_type slabheap_real_##slabheap_name(__VA_ARGS__)                             \
      __asm__(slabheap_symbol(slabheap_name));                                                    \
  extern "C" slabheap_type slabheap_hook_##slabheap_name(__VA_ARGS__)                             \
      __asm__("slabheap_hook_" slabheap_symbol(slabheap_name));                                   \
  extern "C" __attribute__((__weak__, __visibility__("hidden"))) slabheap_type                    \
      slabheap_hook_##slabheap_name(__VA_ARGS__)
#define slabheap_symbol(slabheap_name) slabheap_text(slabheap_name)

static inline cudaError_t slabheap_prepare();
static inline cudaError_t slabheap_current(slabheap_device** slabheap_own) {
  int slabheap_index = 0;
  slabheap_try(cudaGetDevice(&slabheap_index));
  if (slabheap_index >= 256) return cudaErrorInvalidDevice;
  *slabheap_own = &slabheap_state().slabheap_devices[slabheap_index];
  return cudaSuccess;
}

// Prints the faults of the current device's heap, if the environment asks.
static inline void slabheap_report(slabheap_device* slabheap_own) {
  const char* slabheap_wish = getenv("SLABHEAP_REPORT");
  if (!slabheap_own->slabheap_heap || !slabheap_wish || !atoi(slabheap_wish)) return;
  slabheap_faults slabheap_found;
  fprintf(stderr, "slabheap: device %d: ", int(slabheap_own - slabheap_state().slabheap_devices));
  if (cudaError_t slabheap_error = slabheap_read_faults(slabheap_own->slabheap_heap, &slabheap_found))
    fprintf(stderr, "cannot read the heap: %s\n", cudaGetErrorString(slabheap_error));
  else
    fprintf(stderr, "%llu failed requests (the largest of %llu bytes), %llu bad frees (the first of %#llx)\n",
            slabheap_found.slabheap_failed_requests, slabheap_found.slabheap_largest_failed_request,
            slabheap_found.slabheap_bad_frees, slabheap_found.slabheap_first_bad_free);
}

static inline void slabheap_report_all() {
  for (slabheap_device& slabheap_own : slabheap_state().slabheap_devices)
    if (slabheap_own.slabheap_heap && getenv("SLABHEAP_REPORT") &&
        !cudaSetDevice(int(&slabheap_own - slabheap_state().slabheap_devices)))
      slabheap_report(&slabheap_own);
}

// Every <<<...>>> starts with this, and launches only if it gives 0.
slabheap_hook(unsigned, __cudaPushCallConfiguration, dim3 slabheap_grid, dim3 slabheap_block,
              size_t slabheap_shared, cudaStream_t slabheap_stream) {
  if (slabheap_prepare()) return 1;
  return slabheap_real___cudaPushCallConfiguration(slabheap_grid, slabheap_block, slabheap_shared,
                                                   slabheap_stream);
}

slabheap_hook(cudaError_t, cudaLaunchKernel, const void* slabheap_entry, dim3 slabheap_grid,
              dim3 slabheap_block, void** slabheap_arguments, size_t slabheap_shared,
              cudaStream_t slabheap_stream) {
  slabheap_try(slabheap_prepare());
  return slabheap_real_cudaLaunchKernel(slabheap_entry, slabheap_grid, slabheap_block,
                                        slabheap_arguments, slabheap_shared, slabheap_stream);
}

slabheap_hook(cudaError_t, cudaLaunchCooperativeKernel, const void* slabheap_entry,
              dim3 slabheap_grid, dim3 slabheap_block, void** slabheap_arguments,
              size_t slabheap_shared, cudaStream_t slabheap_stream) {
  slabheap_try(slabheap_prepare());
  return slabheap_real_cudaLaunchCooperativeKernel(slabheap_entry, slabheap_grid, slabheap_block,
                                                   slabheap_arguments, slabheap_shared,
                                                   slabheap_stream);
}

#if CUDART_VERSION >= 11080
slabheap_hook(cudaError_t, cudaLaunchKernelExC, const cudaLaunchConfig_t* slabheap_launch,
              const void* slabheap_entry, void** slabheap_arguments) {
  slabheap_try(slabheap_prepare());
  return slabheap_real_cudaLaunchKernelExC(slabheap_launch, slabheap_entry, slabheap_arguments);
}
#endif

slabheap_hook(cudaError_t, cudaGraphLaunch, cudaGraphExec_t slabheap_graph,
              cudaStream_t slabheap_stream) {
  slabheap_try(slabheap_prepare());
  return slabheap_real_cudaGraphLaunch(slabheap_graph, slabheap_stream);
}

slabheap_hook(cudaError_t, cudaDeviceReset, void) {
  slabheap_lock slabheap_held;
  slabheap_device* slabheap_own;
  slabheap_try(slabheap_current(&slabheap_own));
  slabheap_report(slabheap_own);
  *slabheap_own = {};
  return slabheap_real_cudaDeviceReset();
}

// CUDA is not told of the size, so that it takes no memory for a heap of its own.
slabheap_hook(cudaError_t, cudaDeviceSetLimit, cudaLimit slabheap_which, size_t slabheap_size) {
  if (slabheap_which != cudaLimitMallocHeapSize)
    return slabheap_real_cudaDeviceSetLimit(slabheap_which, slabheap_size);
  slabheap_lock slabheap_held;
  slabheap_device* slabheap_own;
  slabheap_try(slabheap_current(&slabheap_own));
  if (slabheap_size > @LARGEST@) return cudaErrorMemoryAllocation;
  // As in CUDA, the size can change until a kernel has allocated.
  if (slabheap_own->slabheap_heap) {
    unsigned long long slabheap_peak;
    slabheap_try(cudaDeviceSynchronize());
    slabheap_try(slabheap_read_word(slabheap_own->slabheap_heap, @PEAK@, &slabheap_peak));
    if (slabheap_peak) return cudaErrorInvalidValue;
    slabheap_try(slabheap_destroy(slabheap_own->slabheap_heap));
  }
  *slabheap_own = {nullptr, slabheap_size < @SMALLEST@ ? @SMALLEST@ : slabheap_size, 0};
  return cudaSuccess;
}

slabheap_hook(cudaError_t, cudaDeviceGetLimit, size_t* slabheap_size, cudaLimit slabheap_which) {
  slabheap_try(slabheap_real_cudaDeviceGetLimit(slabheap_size, slabheap_which));
  slabheap_lock slabheap_held;
  slabheap_device* slabheap_own;
  slabheap_try(slabheap_current(&slabheap_own));
  if (slabheap_which == cudaLimitMallocHeapSize && slabheap_own->slabheap_limit)
    *slabheap_size = slabheap_own->slabheap_limit;
  return cudaSuccess;
}

// These two have twins for device code, and nvcc then drops a new symbol's name. So macros send the
// program's calls to the hooks. Device code is compiled in another pass, and keeps the twins.
extern "C" __host__ __device__ cudaError_t slabheap_get_limit(size_t*, cudaLimit)
    __asm__("slabheap_hook_" slabheap_symbol(cudaDeviceGetLimit));
extern "C" __host__ __device__ cudaError_t slabheap_launch_graph(cudaGraphExec_t, cudaStream_t)
    __asm__("slabheap_hook_" slabheap_symbol(cudaGraphLaunch));
#undef cudaGraphLaunch
#define cudaDeviceGetLimit slabheap_get_limit
#define cudaGraphLaunch slabheap_launch_graph

// The runtime can name only the variables that host code uses, and those are never left out.
static cudaError_t slabheap_find_binding(void** slabheap_address) {
  const int slabheap_not_found = 500;
  cudaFunction_t slabheap_entry;
  slabheap_try(cudaGetFuncBySymbol(&slabheap_entry, reinterpret_cast<void*>(slabheap_clear)));
  static void* slabheap_driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto slabheap_module_of =
      reinterpret_cast<int (*)(void**, void*)>(dlsym(slabheap_driver, "cuFuncGetModule"));
  auto slabheap_variable = reinterpret_cast<int (*)(void**, size_t*, void*, const char*)>(
      dlsym(slabheap_driver, "cuModuleGetGlobal_v2"));
  if (!slabheap_module_of || !slabheap_variable) return cudaErrorInsufficientDriver;
  void* slabheap_module;
  slabheap_try(cudaError_t(slabheap_module_of(&slabheap_module, slabheap_entry)));
  int slabheap_status =
      slabheap_variable(slabheap_address, nullptr, slabheap_module, slabheap_binding_name);
  if (slabheap_status != slabheap_not_found) return cudaError_t(slabheap_status);
  *slabheap_address = nullptr;
  return cudaSuccess;
}

static inline cudaError_t slabheap_make(slabheap_device* slabheap_own, cudaStream_t slabheap_stream) {
  size_t slabheap_size = slabheap_own->slabheap_limit;
  // A file without the header may have set it.
  if (!slabheap_size)
    slabheap_try(slabheap_real_cudaDeviceGetLimit(&slabheap_size, cudaLimitMallocHeapSize));
  slabheap* slabheap_heap;
  slabheap_try(cudaMalloc(&slabheap_heap, slabheap_size));
  if (cudaError_t slabheap_error = slabheap_init(slabheap_heap, slabheap_size, slabheap_stream))
    return cudaFree(slabheap_heap), slabheap_error;
  slabheap_own->slabheap_heap = slabheap_heap;
  // After the runtime has started, so that this runs before it ends.
  if (!slabheap_state().slabheap_will_report)
    slabheap_state().slabheap_will_report = !atexit(slabheap_report_all);
  return cudaSuccess;
}

static inline cudaError_t slabheap_bind_files(slabheap_device* slabheap_own,
                                              cudaStream_t slabheap_stream) {
  for (slabheap_file* slabheap_each = slabheap_state().slabheap_files; slabheap_each;
       slabheap_each = slabheap_each->slabheap_next) {
    void* slabheap_address;
    cudaError_t slabheap_error = slabheap_each->slabheap_find(&slabheap_address);
    // Its kernels cannot run on this device.
    if (slabheap_error == cudaErrorNoKernelImageForDevice) {
      cudaGetLastError();
      continue;
    }
    slabheap_try(slabheap_error);
    if (!slabheap_address) continue;
    if (!slabheap_own->slabheap_heap) slabheap_try(slabheap_make(slabheap_own, slabheap_stream));
    slabheap_try(cudaMemcpyAsync(slabheap_address, slabheap_own->slabheap_heap, 8 * @BINDING_WORDS@,
                                 cudaMemcpyDeviceToDevice, slabheap_stream));
  }
  return cudaStreamSynchronize(slabheap_stream);
}

// Gives every file that allocates its heap on the current device.
static inline cudaError_t slabheap_prepare() {
  if (slabheap_is_inside()) return cudaSuccess;
  slabheap_lock slabheap_held;
  slabheap_device* slabheap_own;
  slabheap_try(slabheap_current(&slabheap_own));
  if (slabheap_own->slabheap_bound_files == slabheap_state().slabheap_file_count) return cudaSuccess;

  // The launch may be for a graph that is being captured, which none of this must enter.
  cudaStreamCaptureMode slabheap_mode = cudaStreamCaptureModeRelaxed;
  slabheap_try(cudaThreadExchangeStreamCaptureMode(&slabheap_mode));
  cudaStream_t slabheap_stream;
  cudaError_t slabheap_error = cudaStreamCreateWithFlags(&slabheap_stream, cudaStreamNonBlocking);
  if (!slabheap_error) {
    slabheap_error = slabheap_bind_files(slabheap_own, slabheap_stream);
    cudaStreamDestroy(slabheap_stream);
  }
  cudaThreadExchangeStreamCaptureMode(&slabheap_mode);
  if (slabheap_error)
    fprintf(stderr, "slabheap: a launch has no heap: %s\n", cudaGetErrorString(slabheap_error));
  else
    slabheap_own->slabheap_bound_files = slabheap_state().slabheap_file_count;
  return slabheap_error;
}

// The heap behind malloc on the current device, for slabheap_read_faults. It is null if no kernel
// allocates. A program that launches through the driver, or from a file without this header, must
// call this first.
static inline cudaError_t slabheap_override_heap(slabheap** slabheap_heap) {
  slabheap_try(slabheap_prepare());
  slabheap_lock slabheap_held;
  slabheap_device* slabheap_own;
  slabheap_try(slabheap_current(&slabheap_own));
  *slabheap_heap = slabheap_own->slabheap_heap;
  return cudaSuccess;
}

// Lists this file while its code is loaded.
namespace {
struct slabheap_listing : slabheap_file {
  slabheap_listing() {
    slabheap_lock slabheap_held;
    slabheap_find = slabheap_find_binding;
    slabheap_next = slabheap_state().slabheap_files;
    slabheap_state().slabheap_files = this;
    slabheap_state().slabheap_file_count++;
  }
  ~slabheap_listing() {
    slabheap_lock slabheap_held;
    slabheap_file** slabheap_link = &slabheap_state().slabheap_files;
    while (*slabheap_link != this) slabheap_link = &(*slabheap_link)->slabheap_next;
    *slabheap_link = slabheap_next;
  }
} slabheap_listed;
}  // namespace
