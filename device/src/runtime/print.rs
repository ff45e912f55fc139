//! Printing from kernels, without allocating.

use core::fmt::{self, Arguments, Write};

use super::{Doorbell, Mailbox, OUTPUT_BYTES, put};
use crate::arch;
use crate::atomic::{Order, Word};
use crate::sanitizer::Unwatched;

/// Prints from a kernel, as `std::print!` does on the host.
///
/// The text of one call stays in one piece, and reaches the host's standard output at the next
/// synchronisation. The arguments are evaluated once and formatted twice, first to measure them.
#[macro_export]
macro_rules! print {
    ($($format:tt)*) => { $crate::runtime::print(::core::format_args!($($format)*)) };
}

/// [`print!`] with a newline.
///
/// ```
/// use slabheap_device::{kernel, println, thread};
///
/// #[kernel]
/// pub fn greet() {
///     println!("hello from thread {}", thread::index());
/// }
/// ```
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($format:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($format)*)) };
}

struct Writer<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        put(self.room, &mut self.len, text);
        Ok(())
    }
}

/// Writes what fits of `text`, and gives its whole length.
fn format_into(room: &mut [u8], text: Arguments) -> usize {
    let mut writer = Writer { room, len: 0 };
    let _ = writer.write_fmt(text);
    writer.len
}

/// What [`print!`] calls.
#[inline(never)]
pub fn print(text: Arguments) {
    let binding = arch::binding();
    let mailbox = binding.mailbox as *mut Mailbox;
    if mailbox.is_null() {
        return;
    }
    let len = format_into(&mut [], text);
    // SAFETY: the host keeps the mailbox, its text and the doorbell while kernels run. The atomic
    // makes the bytes this call's alone, and the host has initialised them.
    let room = unsafe {
        let _unwatched = Unwatched::begin();
        let start = Word::at(&raw mut (*mailbox).printed).fetch_add(len as u64, Order::Relaxed);
        if start == 0 {
            (&raw mut (*(binding.doorbell as *mut Doorbell)).printed).write_volatile(1);
        }
        let start = OUTPUT_BYTES.min(start as usize);
        let output = mailbox.add(1).cast::<u8>();
        core::slice::from_raw_parts_mut(output.add(start), len.min(OUTPUT_BYTES - start))
    };
    format_into(room, text);
}
