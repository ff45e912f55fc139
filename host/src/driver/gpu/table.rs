//! Both vendors' calls, numbers and structures. A test compares each with the vendor's header.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::{Handle, Status};

// CUDA has all from 11.4 on, and HIP from ROCm 6.0. A `_v2` is the form with 64-bit sizes; advice
// and prefetch use the plain names, which take a device number and which every driver exports.
calls! {
    /// The entry points that CUDA and HIP share, but for their names.
    Calls:
    init = cuInit | hipInit(c_uint);
    error_name = cuGetErrorName | hipDrvGetErrorName(Status, *mut *const c_char);
    error_string = cuGetErrorString | hipDrvGetErrorString(Status, *mut *const c_char);

    device_count = cuDeviceGetCount | hipGetDeviceCount(*mut c_int);
    device_get = cuDeviceGet | hipDeviceGet(*mut c_int, c_int);
    device_name = cuDeviceGetName | hipDeviceGetName(*mut c_char, c_int, c_int);
    device_total_memory = cuDeviceTotalMem_v2 | hipDeviceTotalMem(*mut usize, c_int);
    device_attribute = cuDeviceGetAttribute | hipDeviceGetAttribute(*mut c_int, c_int, c_int);

    context_retain = cuDevicePrimaryCtxRetain | hipDevicePrimaryCtxRetain(*mut Handle, c_int);
    context_release = cuDevicePrimaryCtxRelease_v2 | hipDevicePrimaryCtxRelease(c_int);
    context_current = cuCtxGetCurrent | hipCtxGetCurrent(*mut Handle);
    context_set_current = cuCtxSetCurrent | hipCtxSetCurrent(Handle);
    context_synchronize = cuCtxSynchronize | hipDeviceSynchronize();
    context_limit = cuCtxGetLimit | hipDeviceGetLimit(*mut usize, c_int);
    context_set_limit = cuCtxSetLimit | hipDeviceSetLimit(c_int, usize);

    stream_create = cuStreamCreate | hipStreamCreateWithFlags(*mut Handle, c_uint);
    stream_synchronize = cuStreamSynchronize | hipStreamSynchronize(Handle);
    stream_query = cuStreamQuery | hipStreamQuery(Handle);
    stream_wait_event = cuStreamWaitEvent | hipStreamWaitEvent(Handle, Handle, c_uint);
    stream_begin_capture = cuStreamBeginCapture_v2 | hipStreamBeginCapture(Handle, c_int);
    stream_end_capture = cuStreamEndCapture | hipStreamEndCapture(Handle, *mut Handle);
    stream_is_capturing = cuStreamIsCapturing | hipStreamIsCapturing(Handle, *mut c_int);
    exchange_capture_mode = cuThreadExchangeStreamCaptureMode | hipThreadExchangeStreamCaptureMode(*mut c_int);
    stream_destroy = cuStreamDestroy_v2 | hipStreamDestroy(Handle);

    event_create = cuEventCreate | hipEventCreateWithFlags(*mut Handle, c_uint);
    event_record = cuEventRecord | hipEventRecord(Handle, Handle);
    event_synchronize = cuEventSynchronize | hipEventSynchronize(Handle);
    event_elapsed = cuEventElapsedTime | hipEventElapsedTime(*mut f32, Handle, Handle);
    event_destroy = cuEventDestroy_v2 | hipEventDestroy(Handle);

    graph_instantiate = cuGraphInstantiateWithFlags | hipGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    graph_destroy = cuGraphDestroy | hipGraphDestroy(Handle);
    graph_launch = cuGraphLaunch | hipGraphLaunch(Handle, Handle);
    graph_exec_destroy = cuGraphExecDestroy | hipGraphExecDestroy(Handle);

    module_load = cuModuleLoadDataEx | hipModuleLoadDataEx(*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void);
    module_function = cuModuleGetFunction | hipModuleGetFunction(*mut Handle, Handle, *const c_char);
    module_global = cuModuleGetGlobal_v2 | hipModuleGetGlobal(*mut u64, *mut usize, Handle, *const c_char);
    module_unload = cuModuleUnload | hipModuleUnload(Handle);
    function_attribute = cuFuncGetAttribute | hipFuncGetAttribute(*mut c_int, c_int, Handle);
    launch = cuLaunchKernel | hipModuleLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const c_void, *mut *mut c_void);

    memory_info = cuMemGetInfo_v2 | hipMemGetInfo(*mut usize, *mut usize);
    allocate_device = cuMemAlloc_v2 | hipMalloc(*mut u64, usize);
    allocate_managed = cuMemAllocManaged | hipMallocManaged(*mut u64, usize, c_uint);
    allocate_pinned = cuMemHostAlloc | hipHostMalloc(*mut u64, usize, c_uint);
    free = cuMemFree_v2 | hipFree(u64);
    free_pinned = cuMemFreeHost | hipHostFree(u64);

    reserve = cuMemAddressReserve | hipMemAddressReserve(*mut u64, usize, usize, u64, u64);
    unreserve = cuMemAddressFree | hipMemAddressFree(u64, usize);
    memory_create = cuMemCreate | hipMemCreate(*mut Handle, usize, *const MemoryProperties, u64);
    memory_release = cuMemRelease | hipMemRelease(Handle);
    map = cuMemMap | hipMemMap(u64, usize, usize, Handle, u64);
    set_access = cuMemSetAccess | hipMemSetAccess(u64, usize, *const AccessDescription, usize);
    unmap = cuMemUnmap | hipMemUnmap(u64, usize);

    pool_create = cuMemPoolCreate | hipMemPoolCreate(*mut Handle, *const PoolProperties);
    pool_set_attribute = cuMemPoolSetAttribute | hipMemPoolSetAttribute(Handle, c_int, *mut u64);
    pool_attribute = cuMemPoolGetAttribute | hipMemPoolGetAttribute(Handle, c_int, *mut u64);
    pool_allocate = cuMemAllocFromPoolAsync | hipMallocFromPoolAsync(*mut u64, usize, Handle, Handle);
    pool_free = cuMemFreeAsync | hipFreeAsync(u64, Handle);
    pool_trim = cuMemPoolTrimTo | hipMemPoolTrimTo(Handle, usize);
    pool_destroy = cuMemPoolDestroy | hipMemPoolDestroy(Handle);

    fill_bytes = cuMemsetD8Async | hipMemsetD8Async(u64, u8, usize, Handle);
    fill_words = cuMemsetD32Async | hipMemsetD32Async(u64, u32, usize, Handle);

    advise = cuMemAdvise | hipMemAdvise(u64, usize, c_int, c_int);
    prefetch = cuMemPrefetchAsync | hipMemPrefetchAsync(u64, usize, c_int, Handle);
    range_attribute = cuMemRangeGetAttribute | hipMemRangeGetAttribute(*mut c_int, usize, c_int, u64, usize);
}

calls! {
    /// The entry points that are CUDA's alone.
    CudaCalls:
    copy = cuMemcpyAsync | (u64, u64, usize, Handle);
    pointer_attributes = cuPointerGetAttributes | (c_uint, *mut c_int, *mut *mut c_void, u64);
    set_function_attribute = cuFuncSetAttribute | (Handle, c_int, c_int);
}

calls! {
    /// The entry points that are HIP's alone.
    HipCalls:
    copy = | hipMemcpyAsync(u64, u64, usize, c_int, Handle);
    pointer_attributes = | hipPointerGetAttributes(*mut HipPointerAttributes, u64);
    pointer_attribute = | hipPointerGetAttribute(*mut c_void, c_int, u64);
    address_range = | hipMemGetAddressRange(*mut u64, *mut usize, u64);
    allocate_device = | hipExtMallocWithFlags(*mut u64, usize, c_uint);
    device_properties = | hipGetDevicePropertiesR0600(*mut HipDeviceProperties, c_int);
    version = | hipRuntimeGetVersion(*mut c_int);
}

// Each number is followed by its name in cuda.h and in hip_runtime_api.h.
numbers! {
    OUT_OF_MEMORY: Status = 2, CUresult::CUDA_ERROR_OUT_OF_MEMORY | hipError_t_hipErrorOutOfMemory;
    NO_DEVICE: Status = 100, CUresult::CUDA_ERROR_NO_DEVICE | hipError_t_hipErrorNoDevice;
    NOT_FOUND: Status = 500, CUresult::CUDA_ERROR_NOT_FOUND | hipError_t_hipErrorNotFound;
    NOT_READY: Status = 600, CUresult::CUDA_ERROR_NOT_READY | hipError_t_hipErrorNotReady;
    ILLEGAL_ADDRESS: Status = 700, CUresult::CUDA_ERROR_ILLEGAL_ADDRESS | hipError_t_hipErrorIllegalAddress;
    LAUNCH_TIMEOUT: Status = 702, CUresult::CUDA_ERROR_LAUNCH_TIMEOUT | hipError_t_hipErrorLaunchTimeOut;
    ASSERT: Status = 710, CUresult::CUDA_ERROR_ASSERT | hipError_t_hipErrorAssert;
    LAUNCH_FAILED: Status = 719, CUresult::CUDA_ERROR_LAUNCH_FAILED | hipError_t_hipErrorLaunchFailure;
    CAPTURE_IMPLICIT: Status = 906, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT | hipError_t_hipErrorStreamCaptureImplicit;

    LIMIT_STACK_SIZE: c_int = 0, CUlimit::CU_LIMIT_STACK_SIZE | hipLimit_t_hipLimitStackSize;
    STREAM_NON_BLOCKING: c_uint = 1, CUstream_flags::CU_STREAM_NON_BLOCKING | hipStreamNonBlocking;
    CAPTURE_MODE_THREAD_LOCAL: c_int = 1, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL | hipStreamCaptureMode_hipStreamCaptureModeThreadLocal;
    CAPTURE_MODE_RELAXED: c_int = 2, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED | hipStreamCaptureMode_hipStreamCaptureModeRelaxed;
    CAPTURE_STATUS_NONE: c_int = 0, CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE | hipStreamCaptureStatus_hipStreamCaptureStatusNone;
    FUNCTION_MAX_THREADS_PER_BLOCK: c_int = 0, CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK | hipFunction_attribute_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
    FUNCTION_SHARED_BYTES: c_int = 1, CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES | hipFunction_attribute_HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;

    HOST_ALLOC_PORTABLE: c_uint = 1, CU_MEMHOSTALLOC_PORTABLE | hipHostMallocPortable;
    ATTACH_GLOBAL: c_uint = 1, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL | hipMemAttachGlobal;
    ALLOCATION_TYPE_PINNED: c_int = 1, CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED | hipMemAllocationType_hipMemAllocationTypePinned;
    LOCATION_TYPE_DEVICE: c_int = 1, CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE | hipMemLocationType_hipMemLocationTypeDevice;
    ACCESS_READ_WRITE: c_int = 3, CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE | hipMemAccessFlags_hipMemAccessFlagsProtReadWrite;
    POOL_RELEASE_THRESHOLD: c_int = 4, CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD | hipMemPoolAttr_hipMemPoolAttrReleaseThreshold;
    POOL_RESERVED_CURRENT: c_int = 5, CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT | hipMemPoolAttr_hipMemPoolAttrReservedMemCurrent;

    SET_READ_MOSTLY: c_int = 1, CUmem_advise::CU_MEM_ADVISE_SET_READ_MOSTLY | hipMemoryAdvise_hipMemAdviseSetReadMostly;
    UNSET_READ_MOSTLY: c_int = 2, CUmem_advise::CU_MEM_ADVISE_UNSET_READ_MOSTLY | hipMemoryAdvise_hipMemAdviseUnsetReadMostly;
    SET_PREFERRED_LOCATION: c_int = 3, CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION | hipMemoryAdvise_hipMemAdviseSetPreferredLocation;
    UNSET_PREFERRED_LOCATION: c_int = 4, CUmem_advise::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION | hipMemoryAdvise_hipMemAdviseUnsetPreferredLocation;
    SET_ACCESSED_BY: c_int = 5, CUmem_advise::CU_MEM_ADVISE_SET_ACCESSED_BY | hipMemoryAdvise_hipMemAdviseSetAccessedBy;
    UNSET_ACCESSED_BY: c_int = 6, CUmem_advise::CU_MEM_ADVISE_UNSET_ACCESSED_BY | hipMemoryAdvise_hipMemAdviseUnsetAccessedBy;

    READ_MOSTLY: c_int = 1, CUmem_range_attribute::CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY | hipMemRangeAttribute_hipMemRangeAttributeReadMostly;
    PREFERRED_LOCATION: c_int = 2, CUmem_range_attribute::CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION | hipMemRangeAttribute_hipMemRangeAttributePreferredLocation;
    ACCESSED_BY: c_int = 3, CUmem_range_attribute::CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY | hipMemRangeAttribute_hipMemRangeAttributeAccessedBy;
    LAST_PREFETCH_LOCATION: c_int = 4, CUmem_range_attribute::CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION | hipMemRangeAttribute_hipMemRangeAttributeLastPrefetchLocation;
}

/// CUDA's own numbers.
pub mod cuda {
    use super::{Status, c_int, c_uint};

    numbers! {
        STUB_LIBRARY: Status = 34, CUresult::CUDA_ERROR_STUB_LIBRARY |;
        HARDWARE_STACK_ERROR: Status = 714, CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR |;
        LIMIT_MALLOC_HEAP_SIZE: c_int = 2, CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE |;
        JIT_ERROR_LOG_BUFFER: c_int = 5, CUjit_option::CU_JIT_ERROR_LOG_BUFFER |;
        JIT_ERROR_LOG_BUFFER_SIZE: c_int = 6, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES |;
        JIT_LINE_INFO: c_int = 13, CUjit_option::CU_JIT_GENERATE_LINE_INFO |;
        FUNCTION_MOST_DYNAMIC_SHARED_BYTES: c_int = 8, CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES |;

        WARP_SIZE: c_int = 10, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE |;
        MULTIPROCESSOR_COUNT: c_int = 16, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT |;
        MOST_SHARED_BYTES: c_int = 97, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN |;
        MANAGED_MEMORY: c_int = 83, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY |;
        PAGEABLE_MEMORY_ACCESS: c_int = 88, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS |;
        CONCURRENT_MANAGED_ACCESS: c_int = 89, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS |;
        USES_HOST_PAGE_TABLES: c_int = 100, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES |;
        DIRECT_HOST_ACCESS: c_int = 101, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST |;
        MEMORY_POOLS_SUPPORTED: c_int = 115, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED |;

        MEMORY_TYPE: c_int = 2, CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE |;
        DEVICE_POINTER: c_int = 3, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER |;
        HOST_POINTER: c_int = 4, CUpointer_attribute::CU_POINTER_ATTRIBUTE_HOST_POINTER |;
        IS_MANAGED: c_int = 8, CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED |;
        DEVICE_ORDINAL: c_int = 9, CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL |;
        RANGE_START: c_int = 11, CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR |;
        RANGE_SIZE: c_int = 12, CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE |;
        TYPE_HOST: c_uint = 1, CUmemorytype::CU_MEMORYTYPE_HOST |;
    }
}

/// HIP's own numbers.
pub mod hip {
    use super::{Status, c_int, c_uint};

    numbers! {
        INVALID_VALUE: Status = 1, | hipError_t_hipErrorInvalidValue;
        COPY_BY_ADDRESS: c_int = 4, | hipMemcpyKind_hipMemcpyDefault;

        WARP_SIZE: c_int = 87, | hipDeviceAttribute_t_hipDeviceAttributeWarpSize;
        MULTIPROCESSOR_COUNT: c_int = 63, | hipDeviceAttribute_t_hipDeviceAttributeMultiprocessorCount;
        MOST_SHARED_BYTES: c_int = 74, | hipDeviceAttribute_t_hipDeviceAttributeMaxSharedMemoryPerBlock;
        MANAGED_MEMORY: c_int = 24, | hipDeviceAttribute_t_hipDeviceAttributeManagedMemory;
        PAGEABLE_MEMORY_ACCESS: c_int = 65, | hipDeviceAttribute_t_hipDeviceAttributePageableMemoryAccess;
        CONCURRENT_MANAGED_ACCESS: c_int = 9, | hipDeviceAttribute_t_hipDeviceAttributeConcurrentManagedAccess;
        USES_HOST_PAGE_TABLES: c_int = 66, | hipDeviceAttribute_t_hipDeviceAttributePageableMemoryAccessUsesHostPageTables;
        DIRECT_HOST_ACCESS: c_int = 13, | hipDeviceAttribute_t_hipDeviceAttributeDirectManagedMemAccessFromHost;
        MEMORY_POOLS_SUPPORTED: c_int = 88, | hipDeviceAttribute_t_hipDeviceAttributeMemoryPoolsSupported;

        RANGE_START: c_int = 11, | hipPointer_attribute_HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR;
        TYPE_UNREGISTERED: c_uint = 0, | hipMemoryType_hipMemoryTypeUnregistered;
        TYPE_HOST: c_uint = 1, | hipMemoryType_hipMemoryTypeHost;

        HOST_ALLOC_FINE: c_uint = 0x4000_0000, | hipHostMallocCoherent;
        HOST_ALLOC_COARSE: c_uint = 0x8000_0000, | hipHostMallocNonCoherent;
        DEVICE_ALLOC_FINE: c_uint = 1, | hipDeviceMallocFinegrained;
        SET_COARSE_GRAIN: c_int = 100, | hipMemoryAdvise_hipMemAdviseSetCoarseGrain;
        UNSET_COARSE_GRAIN: c_int = 101, | hipMemoryAdvise_hipMemAdviseUnsetCoarseGrain;
        COHERENCY_MODE: c_int = 100, | hipMemRangeAttribute_hipMemRangeAttributeCoherencyMode;
        COARSE_GRAIN: c_int = 1, | hipMemRangeCoherencyMode_hipMemRangeCoherencyModeCoarseGrain;
    }
}

/// `CUmemPoolProps` and `hipMemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    pub(crate) allocation_type: c_int,
    pub(crate) handle_types: c_int,
    pub(crate) location_type: c_int,
    pub(crate) location_id: c_int,
    pub(crate) defaults: [u64; 9],
}

/// `CUmemAllocationProp` and `hipMemAllocationProp`.
#[repr(C)]
pub struct MemoryProperties {
    pub(crate) allocation_type: c_int,
    pub(crate) handle_types: c_int,
    pub(crate) location_type: c_int,
    pub(crate) location_id: c_int,
    pub(crate) defaults: [u64; 2],
}

/// `CUmemAccessDesc` and `hipMemAccessDesc`.
#[repr(C)]
pub struct AccessDescription {
    pub(crate) location_type: c_int,
    pub(crate) location_id: c_int,
    pub(crate) flags: c_int,
}

/// `hipPointerAttribute_t`.
#[repr(C)]
#[derive(Default)]
pub struct HipPointerAttributes {
    pub(crate) memory_type: c_uint,
    pub(crate) device: c_int,
    pub(crate) on_device: u64,
    pub(crate) on_host: u64,
    pub(crate) is_managed: c_int,
    flags: c_uint,
}

/// `hipDeviceProp_tR0600`, of which one field is needed.
#[repr(C)]
#[derive(bytemuck::Zeroable)]
pub struct HipDeviceProperties {
    before: [u64; 145],
    pub(crate) architecture: [u8; 256],
    after: [u64; 7],
}
