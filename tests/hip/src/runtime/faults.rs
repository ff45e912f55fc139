//! What a kernel's fault does to the process.
//!
//! ROCm 6 tells the HSA runtime's handlers and aborts. ROCm 7 fails every later call on any device,
//! unless it is told to abort or core dumps are enabled. The stand-in ignores the core dump limit.

use std::ffi::{c_int, c_void};
use std::{process, ptr};

use super::Error::IllegalAddress;
use super::{Answer, Runtime, require, setting};

type Handler = unsafe extern "C" fn(*const [c_int; 8], *mut c_void) -> c_int;

#[derive(Default)]
pub struct Faults {
    handlers: Vec<(Handler, usize)>,
    has_happened: bool,
    /// A real kernel faults after its launch has returned, so calls succeed until one waits.
    is_known: bool,
}

impl Runtime {
    pub fn has_faulted(&self) -> bool {
        self.faults.has_happened
    }

    pub fn fault(&mut self) {
        let memory_fault = [0; _];
        let is_handled = self
            .faults
            .handlers
            .iter()
            .fold(false, |is_handled, &(handler, data)| {
                let status =
                    unsafe { handler(&memory_fault, ptr::with_exposed_provenance_mut(data)) };
                is_handled | (status == 0)
            });
        if !self.is_rocm_7() || setting("HIP_SKIP_ABORT_ON_GPU_ERROR", 1) == 0 {
            assert!(!is_handled, "every wait for the stopped queue would hang");
            eprintln!("Memory access fault by GPU node-1");
            process::abort();
        }
        self.faults.has_happened = true;
    }

    /// What a call that has waited returns.
    pub fn after_waiting(&mut self) -> Answer {
        self.faults.is_known = self.faults.has_happened;
        require(!self.faults.is_known, IllegalAddress)
    }

    /// Starts every call. Those that describe an error always work.
    pub fn check_health(&self, call: &str) -> Answer {
        require(
            !self.faults.is_known || call.starts_with("hipDrvGetError"),
            IllegalAddress,
        )
    }
}

calls! {
    runtime;
    fn hsa_amd_register_system_event_handler(handler: Handler, data: *mut c_void) {
        runtime.faults.handlers.push((handler, data.expose_provenance()))
    }
}
