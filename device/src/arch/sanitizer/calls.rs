//! The functions that LLVM's thread sanitizer calls. They call nothing of Rust's, which would call
//! them in turn.

use core::ffi::c_void;

use super::{AtomicAccess, Caller, Change, Hooks, Machine, Note, Plain};

static mut HOOKS: *const Hooks = core::ptr::null();

// SAFETY: the signatures are LLVM's.
unsafe extern "llvm-intrinsic" {
    #[link_name = "llvm.returnaddress.p0"]
    safe fn return_address(level: u32) -> *const u8;
    #[link_name = "llvm.frameaddress.p0"]
    safe fn frame_address(level: u32) -> *const usize;
}

// SAFETY: the linker and the C library define these.
unsafe extern "C" {
    static __ehdr_start: u8;
    static _end: u8;
    fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
    fn memset(to: *mut c_void, byte: i32, len: usize) -> *mut c_void;
}

/// Calls a hook, if it takes one with the enclosing function's [`Caller`].
macro_rules! hook {
    ($name:ident(here $(, $argument:expr)*)) => {{
        let caller = Caller { address: return_address(0) as usize, frame: *frame_address(0) };
        hook!($name(caller $(, $argument)*))
    }};
    ($name:ident($($argument:expr),*)) => { ((*HOOKS).$name)($($argument),*) };
}

macro_rules! exports {
    ($(fn $name:ident($($parameter:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[sanitize(thread = "off")]
        #[inline(never)]
        #[allow(unused_unsafe, clippy::unnecessary_cast)]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the host installs the hooks before any kernel runs. Each argument is what the
            // instruction had that the call stands for.
            unsafe { $body }
        }
    )*};
}

#[sanitize(thread = "off")]
#[inline(never)]
pub fn note(note: Note) {
    // SAFETY: as above.
    unsafe { hook!(note(here, note)) }
}

#[sanitize(thread = "off")]
#[inline(never)]
pub fn machine() -> &'static Machine {
    // SAFETY: as above.
    unsafe { (*HOOKS).machine }
}

exports! {
    fn slabheap_install_hooks(hooks: &'static Hooks, image: &mut [usize; 2]) {
        HOOKS = hooks;
        *image = [&raw const __ehdr_start as usize, &raw const _end as usize];
    }
    fn __tsan_init() {}
    fn __tsan_atomic_thread_fence(order: u32) { hook!(fence(order)) }
    fn __tsan_atomic_signal_fence(_: u32) {}

    fn __tsan_memmove(to: usize, from: usize, len: usize) -> *mut c_void {
        hook!(plain(here, from, len, Plain::Read));
        hook!(plain(here, to, len, Plain::Write));
        memmove(to as _, from as _, len)
    }
    fn __tsan_memcpy(to: usize, from: usize, len: usize) -> *mut c_void {
        hook!(plain(here, from, len, Plain::Read));
        hook!(plain(here, to, len, Plain::Write));
        memmove(to as _, from as _, len)
    }
    fn __tsan_memset(to: usize, byte: i32, len: usize) -> *mut c_void {
        hook!(plain(here, to, len, Plain::Write));
        memset(to as _, byte, len)
    }
}

/// Defines a function under a name that is put together from pieces.
macro_rules! named {
    ([$($piece:tt)*] ($($parameter:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        const _: () = {
            #[unsafe(export_name = concat!("__tsan_", $($piece),*))]
            #[sanitize(thread = "off")]
            #[inline(never)]
            #[allow(clippy::unnecessary_cast)]
            unsafe extern "C" fn call($($parameter: $type),*) $(-> $result)? {
                // SAFETY: as in `exports`.
                unsafe { $body }
            }
        };
    };
}

macro_rules! accesses {
    ($($size:literal)*) => {$(
        accesses!($size: "read" Read, "write" Write, "volatile_read" VolatileRead, "volatile_write" Write);
    )*};
    ($size:literal: $($name:literal $kind:ident),*) => {$(
        named!([$name $size] (at: usize) { hook!(plain(here, at, $size, Plain::$kind)) });
        named!(["unaligned_" $name $size] (at: usize) { hook!(plain(here, at, $size, Plain::$kind)) });
    )*};
}

accesses!(1 2 4 8 16);

macro_rules! atomic {
    ($word:ident $change:ident($at:expr, $operand:expr, $expected:expr, $order:expr, $failure:expr)) => {
        hook!(atomic(
            here,
            &AtomicAccess {
                address: $at,
                size: const { size_of::<$word>() },
                change: Change::$change,
                operand: $operand as u64,
                expected: $expected as u64,
                order: $order,
                failure_order: $failure,
            }
        )) as $word
    };
}

macro_rules! atomics {
    ($($bits:literal $word:ident)*) => {$(
        named!(["atomic" $bits "_load"] (at: usize, order: u32) -> $word {
            atomic!($word Load(at, 0, 0, order, order))
        });
        named!(["atomic" $bits "_compare_exchange_val"] (at: usize, old: $word, new: $word, order: u32, failure: u32) -> $word {
            atomic!($word CompareExchange(at, new, old, order, failure))
        });
        named!(["atomic" $bits "_store"] (at: usize, value: $word, order: u32) {
            _ = atomic!($word Store(at, value, 0, order, order));
        });
        atomics!($bits $word: "_exchange" Swap, "_fetch_add" Add, "_fetch_sub" Sub, "_fetch_and" And,
            "_fetch_or" Or, "_fetch_xor" Xor, "_fetch_nand" Nand);
    )*};
    ($bits:literal $word:ident: $($name:literal $change:ident),*) => {$(
        named!(["atomic" $bits $name] (at: usize, operand: $word, order: u32) -> $word {
            atomic!($word $change(at, operand, 0, order, order))
        });
    )*};
}

atomics!(8 u8 16 u16 32 u32 64 u64);
