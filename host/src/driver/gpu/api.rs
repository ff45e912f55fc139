//! Opening a vendor's library, and making the calls of the [table].

use std::ffi::{CStr, c_int};
use std::ops::Deref;
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

use self::table::{Calls, CudaCalls, HipCalls, NO_DEVICE, cuda, hip};
use super::suspects;
use crate::driver::Handle;
use crate::{Backend, Error, Result};

/// What a driver call returns: 0, or the vendor's number for an error.
pub type Status = c_int;

/// One entry point of the driver.
pub struct Call<F> {
    /// The exported symbol.
    pub name: &'static str,
    /// Its address.
    pub function: F,
}

/// Defines a structure of entry points, each with its symbol in CUDA, in HIP or in both.
macro_rules! calls {
    (#[$doc:meta] $Calls:ident:
     $($field:ident = $($cuda:ident)? | $($hip:ident)? ($($parameter:ty),*);)*) => {
        #[$doc]
        pub struct $Calls {$(
            #[doc = concat!($("`", stringify!($cuda), "` ",)? $("`", stringify!($hip), "`")?)]
            pub $field: super::Call<unsafe extern "system" fn($($parameter),*) -> Status>,
        )*}

        impl $Calls {
            pub(super) fn bind(
                library: &'static libloading::Library,
                backend: crate::Backend,
            ) -> Result<Self, libloading::Error> {
                Ok(Self {$(
                    $field: {
                        let name = match backend {
                            crate::Backend::Hip => stringify!($($hip)?),
                            _ => stringify!($($cuda)?),
                        };
                        // SAFETY: the table gives each symbol the signature in the vendor's header.
                        super::Call { name, function: *unsafe { library.get(name) }? }
                    },
                )*})
            }
        }
    };
}

macro_rules! numbers {
    ($($name:ident: $type:ty = $value:literal, $($cuda:ident)::* | $($hip:ident)?;)*) => {
        $(pub const $name: $type = $value;)*
    };
}

#[path = "table.rs"]
pub(crate) mod table;

const _: () = assert!(
    size_of::<usize>() == 8,
    "the table passes host pointers as 64-bit addresses"
);

/// A driver's entry points. The vendor's documentation gives each one's contract.
pub struct Api {
    calls: Calls,
    /// Those that the other vendor lacks, or calls differently.
    pub vendor: Vendor,
}

/// Whose driver it is, with the entry points that are its own.
pub enum Vendor {
    /// NVIDIA's.
    Cuda(CudaCalls),
    /// AMD's.
    Hip(HipCalls),
}

impl Deref for Api {
    type Target = Calls;

    #[inline]
    fn deref(&self) -> &Calls {
        &self.calls
    }
}

/// Makes the call `api.name(arguments)`, or `vendor.name(arguments)` with `api, vendor.name(..)`,
/// and turns its status into a `Result`.
macro_rules! call {
    ($api:expr, $vendor:ident.$name:ident($($argument:expr),* $(,)?)) => {
        $api.check($vendor.$name.name, ($vendor.$name.function)($($argument),*))
    };
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $api.check($api.$name.name, ($api.$name.function)($($argument),*))
    };
}
pub(super) use call;

/// The libraries of a back end, best first. That of ROCm 5 is looked for only to be refused.
const fn libraries(backend: Backend) -> &'static [&'static str] {
    match (backend, cfg!(windows)) {
        (Backend::Hip, false) => &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"],
        (Backend::Hip, true) => &["amdhip64_7.dll", "amdhip64_6.dll"],
        (_, false) => &["libcuda.so.1"],
        (_, true) => &["nvcuda.dll"],
    }
}

impl Api {
    /// The initialised driver of a GPU back end. It stays loaded for the life of the process.
    pub(crate) fn get(backend: Backend) -> Result<&'static Self> {
        static OPEN: [OnceLock<Api>; 2] = [const { OnceLock::new() }; _];
        let open = &OPEN[usize::from(backend == Backend::Hip)];
        if let Some(api) = open.get() {
            return Ok(api);
        }
        let api = Self::open(backend)?;
        Ok(open.get_or_init(|| api))
    }

    fn open(backend: Backend) -> Result<Self> {
        let absent = |reason| Error::BackendAbsent { backend, reason };
        let broken = |reason| Error::BrokenDriver { backend, reason };

        // A driver that has begun to start may have threads running its code, so it is never closed.
        let library = Box::leak(Box::new(load(backend)?));
        let api = match Self::bind(library, backend) {
            Ok(api) => api,
            // Other packages, such as MPICH, bring an old runtime to machines that have no use for it.
            Err(_) if backend == Backend::Hip && finds_no_hip_device(library) => {
                return Err(absent("the installed ROCm finds no device".into()));
            }
            Err(_) if backend == Backend::Hip && is_older_than_rocm_6(library) => {
                return Err(broken("it is too old: install ROCm 6 or 7".into()));
            }
            Err(error) => return Err(broken(loader_message(&error))),
        };

        // SAFETY: 0 is the only valid flag.
        let started = unsafe { call!(api, init(0)) };
        // With no device, some releases of HIP fail the first call with another status.
        let counted = match api.vendor {
            Vendor::Cuda(_) => started,
            Vendor::Hip(_) => api.count_devices().and(started),
        };
        match counted {
            Ok(()) => {
                suspects::watch(&api, library);
                Ok(api)
            }
            Err(
                error @ Error::Driver {
                    code: NO_DEVICE | cuda::STUB_LIBRARY,
                    ..
                },
            ) => Err(absent(error.to_string())),
            Err(error) => Err(broken(error.to_string())),
        }
    }

    fn bind(library: &'static Library, backend: Backend) -> Result<Self, libloading::Error> {
        Ok(Self {
            calls: Calls::bind(library, backend)?,
            vendor: match backend {
                Backend::Hip => Vendor::Hip(HipCalls::bind(library, backend)?),
                _ => Vendor::Cuda(CudaCalls::bind(library, backend)?),
            },
        })
    }

    /// Queues a copy between any two addresses, which is the one call whose arguments differ.
    ///
    /// # Safety
    /// That of `cuMemcpyAsync` and `hipMemcpyAsync`.
    #[inline]
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: usize, stream: Handle) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match &self.vendor {
                Vendor::Cuda(calls) => call!(self, calls.copy(to, from, bytes, stream)),
                Vendor::Hip(calls) => {
                    call!(
                        self,
                        calls.copy(to, from, bytes, hip::COPY_BY_ADDRESS, stream)
                    )
                }
            }
        }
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

/// Older runtimes lack calls, and number the types of memory differently.
fn is_older_than_rocm_6(library: &Library) -> bool {
    // SAFETY: the symbol is not used.
    unsafe { library.get::<*const ()>("hipGetDevicePropertiesR0600") }.is_err()
}

/// Asks by the one call that every release has, and that all answer alike.
fn finds_no_hip_device(library: &Library) -> bool {
    type Count = unsafe extern "system" fn(*mut c_int) -> Status;
    let mut count = 0;
    // SAFETY: that is the signature in HIP's header, and the output is a local.
    let status =
        unsafe { (library.get::<Count>("hipGetDeviceCount")).map(|call| call(&mut count)) };
    matches!((status, count), (Ok(0 | NO_DEVICE), 0))
}

/// Whether Linux lacks the device files through which ROCm reaches a GPU, natively and under WSL.
fn lacks_amd_gpu() -> bool {
    !Path::new("/dev/kfd").exists() && !Path::new("/dev/dxg").exists()
}

/// Opens the first of a back end's libraries that is installed.
fn load(backend: Backend) -> Result<Library> {
    let mut reasons = Vec::new();
    for &name in libraries(backend) {
        // SAFETY: the vendor's library has no preconditions for loading.
        let reason = match unsafe { Library::new(name) } {
            Ok(library) => return Ok(library),
            Err(error) => loader_message(&error),
        };
        // glibc starts with the bare name only if it found no such file. Otherwise it names the
        // damaged file by its path, or the dependency that is missing.
        if cfg!(all(target_os = "linux", target_env = "gnu")) && !reason.starts_with(name) {
            return Err(match backend {
                Backend::Hip if lacks_amd_gpu() => Error::BackendAbsent { backend, reason },
                _ => Error::BrokenDriver { backend, reason },
            });
        }
        reasons.push(reason);
    }
    let reason = reasons.swap_remove(0);
    Err(Error::BackendAbsent { backend, reason })
}
