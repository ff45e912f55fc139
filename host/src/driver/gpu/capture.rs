//! Staying out of the way of another library's stream capture.
//!
//! While a thread captures, or any thread captures in global mode, a call that waits or frees fails
//! and invalidates the capture. A thread in relaxed mode may make those calls, except to wait for
//! the captured stream or for the whole context.

use std::ffi::c_int;
use std::marker::PhantomData;

use super::Gpu;
use super::api::table::{CAPTURE_IMPLICIT, CAPTURE_MODE_RELAXED, CAPTURE_STATUS_NONE};
use super::api::{Api, call};
use crate::Error;
use crate::driver::Handle;

/// Keeps its thread in relaxed mode. The default does nothing.
#[derive(Default)]
#[must_use]
pub(crate) struct RelaxedCapture {
    previous: Option<(&'static Api, c_int)>,
    not_send: PhantomData<*const ()>,
}

impl RelaxedCapture {
    #[inline]
    pub(super) fn enter(api: &'static Api) -> Self {
        let mut mode = CAPTURE_MODE_RELAXED;
        // SAFETY: the mode is a local.
        let exchanged = unsafe { call!(api, exchange_capture_mode(&mut mode)) };
        Self {
            previous: exchanged.ok().map(|()| (api, mode)),
            not_send: PhantomData,
        }
    }
}

impl Drop for RelaxedCapture {
    #[inline]
    fn drop(&mut self) {
        if let Some((api, mut mode)) = self.previous {
            // SAFETY: the mode is a local.
            let _ = unsafe { call!(api, exchange_capture_mode(&mut mode)) };
        }
    }
}

impl Gpu {
    /// # Safety
    /// The stream is alive.
    #[inline]
    pub(super) unsafe fn is_capturing(&self, stream: Handle) -> bool {
        let mut status = CAPTURE_STATUS_NONE;
        // SAFETY: the caller's contract; the output is a local.
        let asked = self.on_stream(stream, |api| unsafe {
            call!(api, stream_is_capturing(stream, &mut status))
        });
        match asked {
            Ok(()) => status != CAPTURE_STATUS_NONE,
            // The null stream would wait for a stream that is being captured.
            Err(error) => matches!(error, Error::Driver { code, .. } if code == CAPTURE_IMPLICIT),
        }
    }
}
