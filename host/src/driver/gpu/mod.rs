//! A GPU, reached through its vendor's driver on the device's primary context.

pub(crate) mod api;
mod capture;
mod cuda;
mod execution;
mod hip;
mod memory;
mod suspects;

use std::ffi::c_int;

use parking_lot::{Mutex, RwLock};

use self::api::{Api, Status, call};
pub(crate) use self::capture::RelaxedCapture;
use super::Handle;
use crate::{Error, Result};

pub(crate) struct Gpu {
    api: &'static Api,
    index: usize,
    device: c_int,
    context: Handle,
    /// Those that it has created, whose unused memory a refused allocation may need.
    pools: Mutex<Vec<Handle>>,
}

/// The streams that any `Gpu` has created, each after its context.
static STREAMS: Mutex<Vec<(Handle, Handle)>> = Mutex::new(Vec::new());

/// Held for writing while a graph is captured, since synchronising a whole context would fail and
/// spoil the capture.
static CAPTURE: RwLock<()> = RwLock::new(());

impl Gpu {
    /// Retains the primary context of device `index`, which is in range.
    pub(crate) fn open(api: &'static Api, index: usize) -> Result<Self> {
        let device = device_at(api, index)?;
        let mut context = Handle::default();
        // SAFETY: the output is a local.
        unsafe { call!(api, context_retain(&mut context, device)) }?;
        Ok(Self {
            api,
            index,
            device,
            context,
            pools: Mutex::default(),
        })
    }

    /// Runs `calls` with our context current, and then puts back whichever was current before.
    #[inline]
    fn in_context<T>(&self, calls: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        let mut previous = Handle::default();
        // SAFETY: the output is a local.
        unsafe { call!(self.api, context_current(&mut previous)) }?;
        if previous == self.context {
            return calls(self.api);
        }
        // SAFETY: our context is retained. Setting one replaces the top of the thread's stack.
        unsafe { call!(self.api, context_set_current(self.context)) }?;
        let result = calls(self.api);
        // SAFETY: this is the context that was current, or null for an empty stack.
        let restored = unsafe { call!(self.api, context_set_current(previous)) };
        result.and_then(|value| restored.map(|()| value))
    }

    /// For calls that take their context from `stream`, and are too quick to pay for setting one.
    #[inline]
    fn on_stream<T>(&self, stream: Handle, calls: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        // The null, legacy and per-thread streams are those of whichever context is current.
        match stream.0.addr() {
            0..=2 => self.in_context(calls),
            _ => calls(self.api),
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _relaxed = RelaxedCapture::enter(self.api);
        // SAFETY: this undoes the retain in `open`.
        let _ = unsafe { call!(self.api, context_release(self.device)) };
    }
}

/// [`call!`] with the context of `gpu` current.
macro_rules! call_in_context {
    ($gpu:expr, $($call:tt)*) => {
        $gpu.in_context(|api| call!(api, $($call)*))
    };
}
use call_in_context;

fn device_at(api: &Api, index: usize) -> Result<c_int> {
    let mut device = 0;
    // SAFETY: the output is a local.
    unsafe { call!(api, device_get(&mut device, index as c_int)) }?;
    Ok(device)
}

/// Whether `status` says that a kernel faulted, after which every call in the context fails.
pub(crate) fn loses_context(status: Status) -> bool {
    use api::table::{ASSERT, ILLEGAL_ADDRESS, LAUNCH_FAILED, LAUNCH_TIMEOUT, cuda};
    // The range holds CUDA's bad instructions, alignments, address spaces and jumps.
    matches!(
        status,
        ILLEGAL_ADDRESS | LAUNCH_TIMEOUT | ASSERT | cuda::HARDWARE_STACK_ERROR..=LAUNCH_FAILED
    )
}

/// Whether a call succeeded, where the status `refusal` is an answer and no failure.
#[inline]
fn succeeded(result: Result<()>, refusal: Status) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(Error::Driver { code, .. }) if code == refusal => Ok(false),
        Err(error) => Err(error),
    }
}

fn text_before_nul(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim_end().to_owned()
}
