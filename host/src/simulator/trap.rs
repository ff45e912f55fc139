//! Ends a simulated thread that faults, and passes on every other `SIGSEGV`.

use std::cell::{Cell, OnceCell};
use std::ffi::{c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{io, mem, ptr};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::trap::{CoroutineTrapHandler, TrapHandlerRegs};
use libc::{SIGSEGV, mcontext_t, siginfo_t, stack_t};
use slabheap_device::sanitizer::Caller;

use super::thread::Stop;

const SIGNAL_STACK_BYTES: usize = 64 << 10;

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

thread_local! {
    /// The running coroutine, and the end of its guard page.
    static RUNNING: Cell<Option<(CoroutineTrapHandler<Stop>, usize)>> = const { Cell::new(None) };
    static SIGNAL_STACK: OnceCell<SignalStack> = const { OnceCell::new() };
}

/// Readies the process and the calling thread for [`guarded`].
pub(super) fn prepare() -> io::Result<()> {
    static INSTALL: Once = Once::new();
    // SAFETY: zeros are a valid action, and the handler has the signature that its flags ask for.
    INSTALL.call_once(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(SIGSEGV, ptr::null(), &mut action);
        PREVIOUS.get_or_init(|| action);
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(SIGSEGV, &action, ptr::null_mut());
    });
    SIGNAL_STACK.with(|cell| {
        if cell.get().is_none() {
            _ = cell.set(SignalStack::ensure()?);
        }
        Ok(())
    })
}

/// Calls `resume`, during which `coroutine` returns [`Stop::Overflowed`] if it touches the page
/// that ends at `guard_end`, and [`Stop::Faulted`] if it touches any other that it may not.
#[inline]
pub(super) fn guarded<T>(
    coroutine: CoroutineTrapHandler<Stop>,
    guard_end: usize,
    resume: impl FnOnce() -> T,
) -> T {
    RUNNING.set(Some((coroutine, guard_end)));
    let result = resume();
    RUNNING.set(None);
    result
}

/// Where the handler runs, unless the thread has such a stack already, as those that Rust starts do.
struct SignalStack(Option<DefaultStack>);

impl SignalStack {
    const DISABLED: stack_t = stack_t {
        ss_sp: ptr::null_mut(),
        ss_flags: libc::SS_DISABLE,
        ss_size: 0,
    };

    fn ensure() -> io::Result<Self> {
        let mut current = Self::DISABLED;
        // SAFETY: the output is a local.
        unsafe { libc::sigaltstack(ptr::null(), &mut current) };
        if current.ss_flags & libc::SS_DISABLE == 0 {
            return Ok(Self(None));
        }
        let stack = DefaultStack::new(SIGNAL_STACK_BYTES)?;
        let ours = stack_t {
            ss_sp: ptr::with_exposed_provenance_mut(stack.base().get() - SIGNAL_STACK_BYTES),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_BYTES,
        };
        // SAFETY: the memory stays mapped until `drop` has disabled it.
        match unsafe { libc::sigaltstack(&ours, ptr::null_mut()) } {
            0 => Ok(Self(Some(stack))),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        if self.0.is_some() {
            // SAFETY: disabling names no memory.
            unsafe { libc::sigaltstack(&Self::DISABLED, ptr::null_mut()) };
        }
    }
}

/// # Safety
/// The arguments are those that Linux gives a handler.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the caller's contract. The stack pointer is the coroutine's, whose frames are those of
    // device code and of the machine's calls. They own nothing of the host's, and hold no lock.
    unsafe {
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        let address = (*info).si_addr().addr();
        match RUNNING.get() {
            Some((coroutine, guard_end))
                if coroutine.stack_ptr_in_bounds(stack_pointer(registers)) =>
            {
                let stop = match address < guard_end && coroutine.stack_ptr_in_bounds(address) {
                    true => Stop::Overflowed,
                    false => Stop::Faulted {
                        address,
                        place: place(registers),
                    },
                };
                redirect(registers, coroutine.setup_trap_handler(move || stop));
            }
            _ => pass_on(signal, info, context),
        }
    }
}

/// # Safety
/// As for [`on_fault`].
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type WithInfo = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    type Plain = unsafe extern "C" fn(c_int);
    let Some(previous) = PREVIOUS.get() else {
        return;
    };
    // SAFETY: the flags say which signature the handler has.
    unsafe {
        let is_one_shot = previous.sa_flags & libc::SA_RESETHAND != 0;
        if is_one_shot {
            libc::signal(signal, libc::SIG_DFL);
        }
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn stack_pointer(registers: &mcontext_t) -> usize {
    registers.gregs[libc::REG_RSP as usize] as usize
}

#[cfg(target_arch = "x86_64")]
fn place(registers: &mcontext_t) -> Caller {
    Caller {
        // A return address is just after its instruction.
        address: registers.gregs[libc::REG_RIP as usize] as usize + 1,
        frame: registers.gregs[libc::REG_RBP as usize] as usize,
    }
}

#[cfg(target_arch = "x86_64")]
fn redirect(registers: &mut mcontext_t, to: TrapHandlerRegs) {
    use libc::{REG_RBP, REG_RDI, REG_RIP, REG_RSI, REG_RSP};
    let TrapHandlerRegs {
        rip,
        rsp,
        rbp,
        rdi,
        rsi,
    } = to;
    let names = [REG_RIP, REG_RSP, REG_RBP, REG_RDI, REG_RSI];
    for (name, value) in names.into_iter().zip([rip, rsp, rbp, rdi, rsi]) {
        registers.gregs[name as usize] = value as i64;
    }
}

#[cfg(target_arch = "aarch64")]
fn stack_pointer(registers: &mcontext_t) -> usize {
    registers.sp as usize
}

#[cfg(target_arch = "aarch64")]
fn place(registers: &mcontext_t) -> Caller {
    Caller {
        address: registers.pc as usize + 1,
        frame: registers.regs[29] as usize,
    }
}

#[cfg(target_arch = "aarch64")]
fn redirect(registers: &mut mcontext_t, to: TrapHandlerRegs) {
    let TrapHandlerRegs {
        pc,
        sp,
        x0,
        x1,
        x29,
        lr,
    } = to;
    (registers.pc, registers.sp) = (pc, sp);
    for (number, value) in [(0, x0), (1, x1), (29, x29), (30, lr)] {
        registers.regs[number] = value;
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, ExitStatus};

    use std::sync::Arc;

    use super::*;
    use crate::simulator::{Entry, Fault, Host, Idleness, Launch, Sanitizer, StackSize};

    /// Runs a thread, and gives the size of the stack that it overflowed, or 0.
    fn launch(body: extern "C" fn(*const *const c_void)) -> Result<u32, Fault> {
        thread_local!(static OVERFLOWED: Cell<u32> = const { Cell::new(0) });
        extern "C" fn on_overflow(bytes: u32) {
            OVERFLOWED.set(bytes);
        }
        let entry = Entry {
            name: "by_hand",
            body,
            on_overflow,
            sizes: Vec::new(),
            program: None,
        };
        let host = Host {
            simulation: Default::default(),
            stack_size: StackSize::DEFAULT,
            reaches_pageable_memory: false,
            sanitizer: Arc::new(Sanitizer::new(|_| [None, None]).into()),
        };
        let (grid, timeline) = (crate::Grid::new(1, 1), Arc::default());
        // SAFETY: these kernels have no parameters.
        let mut launch = unsafe { Launch::new(entry.into(), ptr::null(), grid, host, &timeline) };
        let slice = launch.run(9, &mut Idleness::default(), true);
        slice
            .outcome
            .expect("it has ended")
            .map(|()| OVERFLOWED.take())
    }

    extern "C" fn recurse(parameters: *const *const c_void) {
        if black_box(true) {
            recurse(parameters);
        }
        black_box(parameters);
    }

    extern "C" fn scribble(_: *const *const c_void) {
        // SAFETY: nothing is mapped there, and a fault is meant.
        unsafe { ptr::without_provenance_mut::<u8>(8).write_volatile(0) };
    }

    #[test]
    fn a_thread_with_no_signal_stack_survives_overflows() {
        // SAFETY: disabling names no memory.
        unsafe { libc::sigaltstack(&SignalStack::DISABLED, ptr::null_mut()) };
        for _ in 0..2 {
            assert_eq!(launch(recurse).unwrap(), 256 << 10);
        }
    }

    #[test]
    fn a_kernels_fault_is_an_error() {
        let message = launch(scribble).unwrap_err().to_string();
        assert!(
            message.contains("at 0x8") && message.contains("thread 0 of block 0 of `by_hand`"),
            "{message}"
        );
    }

    #[test]
    fn other_faults_reach_the_previous_handler() {
        const VARIABLE: &str = "SLABHEAP_PREVIOUS_HANDLER";
        extern "C" fn exit_with_42(_: c_int) {
            // SAFETY: a handler may call it.
            unsafe { libc::_exit(42) }
        }
        if let Ok(previous) = std::env::var(VARIABLE) {
            // SAFETY: both are valid handlers, and the flag only keeps a core file from being written.
            unsafe {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                match previous.as_str() {
                    "own" => _ = libc::signal(SIGSEGV, exit_with_42 as *const () as usize),
                    "none" => _ = libc::signal(SIGSEGV, libc::SIG_DFL),
                    _ => {}
                }
            }
            assert_eq!(launch(recurse).unwrap(), 256 << 10);
            scribble(ptr::null());
            panic!("the fault was swallowed");
        }
        let status_with = |previous| -> ExitStatus {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child
                .arg("other_faults_reach_the_previous_handler")
                .env(VARIABLE, previous);
            child.output().unwrap().status
        };
        assert_eq!(status_with("own").code(), Some(42));
        assert_eq!(status_with("none").signal(), Some(SIGSEGV));
        assert_eq!(status_with("rust").signal(), Some(SIGSEGV));
    }
}
