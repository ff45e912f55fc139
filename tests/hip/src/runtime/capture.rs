//! Stream capture, and the calls that it forbids meanwhile.

use std::cell::Cell;
use std::ffi::c_int;
use std::thread::{self, ThreadId};

use super::Error::{CaptureInvalidated, CaptureUnsupported, InvalidValue};
use super::streams::Work;
use super::{Answer, Handle, Runtime, put, require};

const GLOBAL: c_int = 0;
const RELAXED: c_int = 2;

thread_local! {
    static MODE: Cell<c_int> = const { Cell::new(GLOBAL) };
}

pub struct Capture {
    pub steps: Vec<Work>,
    mode: c_int,
    thread: ThreadId,
    is_invalidated: bool,
}

impl Runtime {
    /// Fails, and invalidates the captures, if the call conflicts with any.
    fn refuse_during(&mut self, conflicts: impl Fn(Handle, &Capture) -> bool) -> Answer {
        let mut answer = Ok(());
        for (&handle, stream) in &mut self.streams {
            if let Some(capture) = stream.capture.as_mut().filter(|it| conflicts(handle, it)) {
                capture.is_invalidated = true;
                answer = Err(CaptureUnsupported);
            }
        }
        answer
    }

    /// For a call that no mode allows during a capture.
    pub fn check_no_capture(&mut self) -> Answer {
        self.refuse_during(|_, _| true)
    }

    /// For a call that cannot be made on a stream that is being captured.
    pub fn check_not_captured(&mut self, stream: Handle) -> Answer {
        self.refuse_during(|captured, _| captured == stream)
    }

    /// For a call that the thread's mode may forbid.
    pub fn check_capture_mode(&mut self) -> Answer {
        let (mode, thread) = (MODE.get(), thread::current().id());
        self.refuse_during(|_, capture| match capture.thread == thread {
            true => mode != RELAXED && capture.mode != RELAXED,
            false => mode == GLOBAL && capture.mode == GLOBAL,
        })
    }
}

calls! {
    runtime;
    fn hipThreadExchangeStreamCaptureMode(mode: *mut c_int) {
        require((GLOBAL..=RELAXED).contains(&*mode), InvalidValue)?;
        *mode = MODE.replace(*mode)
    }
    fn hipStreamIsCapturing(stream: Handle, status: *mut c_int) {
        let capture = runtime.stream(stream)?.capture.as_ref();
        put(status, capture.map_or(0, |capture| 1 + c_int::from(capture.is_invalidated)))?
    }
    fn hipStreamBeginCapture(stream: Handle, mode: c_int) {
        let thread = thread::current().id();
        runtime.stream(stream)?.capture = Some(Capture { steps: Vec::new(), mode, thread, is_invalidated: false })
    }
    fn hipStreamEndCapture(stream: Handle, graph: *mut Handle) {
        let capture = runtime.stream(stream)?.capture.take().ok_or(InvalidValue)?;
        require(!capture.is_invalidated, CaptureInvalidated)?;
        put(graph, runtime.new_handle())?;
        runtime.graphs.insert(*graph, capture.steps)
    }
}
