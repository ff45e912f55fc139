//! The table of driver calls, and opening the library that exports them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

use crate::driver::Handle;
use crate::{Backend, Error, Result};

/// What a driver call returns: 0, or the vendor's number for an error.
pub type Status = c_int;

pub(super) const OUT_OF_MEMORY: Status = 2;
const STUB_LIBRARY: Status = 34;
const NO_DEVICE: Status = 100;
pub(super) const NOT_FOUND: Status = 500;
pub(super) const NOT_READY: Status = 600;

const LIBRARY: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

/// One entry point of the driver.
pub struct Call<F> {
    /// The exported symbol.
    pub name: &'static str,
    /// Its address.
    pub function: F,
}

macro_rules! calls {
    ($($field:ident = $cuda:literal ($($parameter:ty),*);)*) => {
        /// The driver's entry points. The vendor's documentation gives each one's contract.
        pub struct Api {
            $(
                #[doc = concat!("`", $cuda, "`")]
                pub $field: Call<unsafe extern "system" fn($($parameter),*) -> Status>,
            )*
            _library: Library,
        }

        impl Api {
            fn bind(library: Library) -> Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: the table gives each symbol the signature in the vendor's header,
                    // and the library stays open beside the pointers.
                    $($field: Call { name: $cuda, function: *unsafe { library.get($cuda) }? },)*
                    _library: library,
                })
            }
        }
    };
}

// All exist from CUDA 11.4 on. A `_v2` is the form with 64-bit sizes; advice and prefetch use the
// plain names, which take a device number and which every driver still exports.
calls! {
    init = "cuInit"(c_uint);
    error_name = "cuGetErrorName"(Status, *mut *const c_char);
    error_string = "cuGetErrorString"(Status, *mut *const c_char);

    device_count = "cuDeviceGetCount"(*mut c_int);
    device_get = "cuDeviceGet"(*mut c_int, c_int);
    device_name = "cuDeviceGetName"(*mut c_char, c_int, c_int);
    device_total_memory = "cuDeviceTotalMem_v2"(*mut usize, c_int);
    device_attribute = "cuDeviceGetAttribute"(*mut c_int, c_int, c_int);

    context_retain = "cuDevicePrimaryCtxRetain"(*mut Handle, c_int);
    context_release = "cuDevicePrimaryCtxRelease_v2"(c_int);
    context_current = "cuCtxGetCurrent"(*mut Handle);
    context_set_current = "cuCtxSetCurrent"(Handle);
    context_synchronize = "cuCtxSynchronize"();
    context_set_limit = "cuCtxSetLimit"(c_int, usize);

    stream_create = "cuStreamCreate"(*mut Handle, c_uint);
    stream_synchronize = "cuStreamSynchronize"(Handle);
    stream_query = "cuStreamQuery"(Handle);
    stream_wait_event = "cuStreamWaitEvent"(Handle, Handle, c_uint);
    stream_begin_capture = "cuStreamBeginCapture_v2"(Handle, c_int);
    stream_end_capture = "cuStreamEndCapture"(Handle, *mut Handle);
    stream_destroy = "cuStreamDestroy_v2"(Handle);

    event_create = "cuEventCreate"(*mut Handle, c_uint);
    event_record = "cuEventRecord"(Handle, Handle);
    event_synchronize = "cuEventSynchronize"(Handle);
    event_elapsed = "cuEventElapsedTime"(*mut f32, Handle, Handle);
    event_destroy = "cuEventDestroy_v2"(Handle);

    graph_instantiate = "cuGraphInstantiateWithFlags"(*mut Handle, Handle, u64);
    graph_destroy = "cuGraphDestroy"(Handle);
    graph_launch = "cuGraphLaunch"(Handle, Handle);
    graph_exec_destroy = "cuGraphExecDestroy"(Handle);

    module_load = "cuModuleLoadDataEx"(*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void);
    module_function = "cuModuleGetFunction"(*mut Handle, Handle, *const c_char);
    module_unload = "cuModuleUnload"(Handle);
    function_attribute = "cuFuncGetAttribute"(*mut c_int, c_int, Handle);
    launch = "cuLaunchKernel"(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const c_void, *mut *mut c_void);

    memory_info = "cuMemGetInfo_v2"(*mut usize, *mut usize);
    allocate_device = "cuMemAlloc_v2"(*mut u64, usize);
    allocate_managed = "cuMemAllocManaged"(*mut u64, usize, c_uint);
    allocate_pinned = "cuMemHostAlloc"(*mut u64, usize, c_uint);
    free = "cuMemFree_v2"(u64);
    free_pinned = "cuMemFreeHost"(u64);

    pool_create = "cuMemPoolCreate"(*mut Handle, *const PoolProperties);
    pool_set_attribute = "cuMemPoolSetAttribute"(Handle, c_int, *mut u64);
    pool_attribute = "cuMemPoolGetAttribute"(Handle, c_int, *mut u64);
    pool_allocate = "cuMemAllocFromPoolAsync"(*mut u64, usize, Handle, Handle);
    pool_free = "cuMemFreeAsync"(u64, Handle);
    pool_trim = "cuMemPoolTrimTo"(Handle, usize);
    pool_destroy = "cuMemPoolDestroy"(Handle);

    copy = "cuMemcpyAsync"(u64, u64, usize, Handle);
    fill_bytes = "cuMemsetD8Async"(u64, u8, usize, Handle);
    fill_words = "cuMemsetD32Async"(u64, u32, usize, Handle);

    pointer_attributes = "cuPointerGetAttributes"(c_uint, *mut c_int, *mut *mut c_void, u64);
    advise = "cuMemAdvise"(u64, usize, c_int, c_int);
    prefetch = "cuMemPrefetchAsync"(u64, usize, c_int, Handle);
    range_attribute = "cuMemRangeGetAttribute"(*mut c_int, usize, c_int, u64, usize);
}

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    pub(super) allocation_type: c_int,
    pub(super) handle_types: c_int,
    pub(super) location_type: c_int,
    pub(super) location_id: c_int,
    pub(super) defaults: [u64; 9],
}

const _: () = assert!(size_of::<PoolProperties>() == 88);
const _: () = assert!(
    size_of::<usize>() == 8,
    "the table passes host pointers as 64-bit addresses"
);

/// Makes the call `api.name(arguments)` and turns its status into a `Result`.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $api.check($api.$name.name, ($api.$name.function)($($argument),*))
    };
}
pub(super) use call;

impl Api {
    /// The initialised driver of a GPU back end. It stays loaded for the life of the process.
    pub(crate) fn get(backend: Backend) -> Result<&'static Self> {
        static CUDA: OnceLock<Api> = OnceLock::new();
        if backend != Backend::Cuda {
            let reason = "this version cannot drive AMD GPUs".into();
            return Err(Error::BackendAbsent { backend, reason });
        }
        if let Some(api) = CUDA.get() {
            return Ok(api);
        }
        let api = Self::open(backend)?;
        Ok(CUDA.get_or_init(|| api))
    }

    fn open(backend: Backend) -> Result<Self> {
        let absent = |reason| Error::BackendAbsent { backend, reason };
        let broken = |reason| Error::BrokenDriver { backend, reason };

        // SAFETY: the vendor's library has no preconditions for loading.
        let library = unsafe { Library::new(LIBRARY) }.map_err(|error| {
            // glibc starts with the bare name only if it found no such file. Otherwise it names
            // the damaged file by its path, or the dependency that is missing.
            let reason = loader_message(&error);
            let found =
                cfg!(all(target_os = "linux", target_env = "gnu")) && !reason.starts_with(LIBRARY);
            if found {
                broken(reason)
            } else {
                absent(reason)
            }
        })?;
        let api = Self::bind(library).map_err(|error| broken(loader_message(&error)))?;

        // SAFETY: 0 is the only valid flag.
        let Err(error) = (unsafe { call!(api, init(0)) }) else {
            return Ok(api);
        };
        // A driver that has begun to start may have threads running its code.
        std::mem::forget(api);
        Err(match error {
            Error::Driver {
                code: NO_DEVICE | STUB_LIBRARY,
                ..
            } => absent(error.to_string()),
            _ => broken(error.to_string()),
        })
    }

    /// Turns the status of the call named `call` into a `Result`.
    #[inline]
    pub fn check(&self, call: &'static str, status: Status) -> Result<()> {
        if status == 0 {
            Ok(())
        } else {
            Err(self.error(call, status))
        }
    }

    #[cold]
    fn error(&self, call: &'static str, code: Status) -> Error {
        let [name, meaning] = [&self.error_name, &self.error_string].map(|describe| {
            let mut text = ptr::null();
            // SAFETY: the driver stores null or a static C string.
            unsafe {
                (describe.function)(code, &mut text);
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
            }
        });
        let cause = match name.zip(meaning) {
            Some((name, meaning)) => format!("{meaning} ({name})"),
            None => format!("status {code}"),
        };
        Error::Driver { call, code, cause }
    }

    pub(crate) fn count_devices(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: the output is a local.
        unsafe { call!(self, device_count(&mut count)) }?;
        Ok(count as usize)
    }
}

/// The operating system's words, which `libloading` keeps as the source of its own.
fn loader_message(error: &libloading::Error) -> String {
    std::error::Error::source(error)
        .unwrap_or(error)
        .to_string()
}
