//! Naming the last kernels before ROCm 6 ends the process for a fault.
//!
//! ROCm 7 returns a fault as a status. ROCm 6 has none to return: a handler could prevent its
//! abort, but every wait for the stopped queue, in any library, would then never end.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;
use parking_lot::Mutex;

use super::api::{Api, Vendor, call};
use super::hip::ROCM_7;
use crate::driver::Handle;

const MOST_NAMED: usize = 4;

// From `hsa.h` and `hsa_ext_amd.h`. An event starts with its type.
const HSA_STATUS_ERROR: c_int = 0x1000;
const MEMORY_FAULT_EVENT: c_int = 0;
type Handler = unsafe extern "C" fn(*const c_int, *mut c_void) -> c_int;
type Register = unsafe extern "C" fn(Handler, *mut c_void) -> c_int;

/// Set only under ROCm 6, so that other drivers' launches take no lock.
static KERNELS: OnceLock<Mutex<Kernels>> = OnceLock::new();

#[derive(Default)]
struct Kernels {
    found: Vec<(Handle, &'static str)>,
    /// Newest first.
    launched: VecDeque<&'static str>,
}

/// Has a started ROCm 6 tell us of faults. `library` reaches the HSA runtime as its dependency.
pub(super) fn watch(api: &Api, library: &'static Library) {
    let (Vendor::Hip(calls), mut version) = (&api.vendor, 0) else {
        return;
    };
    // SAFETY: the output is a local, and the signatures are those of the header.
    unsafe {
        if call!(api, calls.version(&mut version)).is_ok()
            && version < ROCM_7
            && let Ok(register) = library.get::<Register>("hsa_amd_register_system_event_handler")
            && KERNELS.set(Mutex::default()).is_ok()
        {
            register(name_suspects, ptr::null_mut());
        }
    }
}

pub(super) fn note_found(kernel: Handle, name: &'static str) {
    if let Some(kernels) = KERNELS.get() {
        let found = &mut kernels.lock().found;
        found.retain(|&(earlier, _)| earlier != kernel);
        found.push((kernel, name));
    }
}

#[inline]
pub(super) fn note_launch(kernel: Handle) {
    if let Some(kernels) = KERNELS.get() {
        let Kernels { found, launched } = &mut *kernels.lock();
        if let Some(&(_, name)) = found.iter().rfind(|&&(handle, _)| handle == kernel) {
            launched.retain(|&earlier| earlier != name);
            launched.push_front(name);
            launched.truncate(MOST_NAMED);
        }
    }
}

/// Leaves the event unhandled, so that the runtime goes on to print the address and abort.
///
/// # Safety
/// `event` points to an `hsa_amd_event_t`.
unsafe extern "C" fn name_suspects(event: *const c_int, _: *mut c_void) -> c_int {
    let launched = (KERNELS.get()).map(|kernels| Vec::from(kernels.lock().launched.clone()));
    // SAFETY: the caller's contract.
    if unsafe { *event } == MEMORY_FAULT_EVENT
        && let Some(names) = launched.filter(|names| !names.is_empty())
    {
        let _ = writeln!(
            io::stderr(),
            "slabheap: the GPU faulted, and ROCm 6 ends the process where ROCm 7 returns an \
             error. The last kernels launched, newest first: `{}`",
            names.join("`, `")
        );
    }
    HSA_STATUS_ERROR
}
