//! Copies and fills, blocking or on a stream.

use std::mem::MaybeUninit;
use std::{iter, slice};

use bytemuck::Pod;

use crate::driver::{Driver, Handle, Unit};
use crate::{Elements, Error, Holder, HolderMut, MemoryUse, Result, Space, Stream};

impl<T: Pod, H: Holder> Elements<T, H> {
    /// Copies the elements into `to`, which has the same length.
    pub fn read(&self, to: &mut [T]) -> Result<()> {
        check_lengths(self.len, to.len())?;
        // SAFETY: `to` has room for the elements.
        unsafe { self.read_to(to.as_mut_ptr()) }
    }

    /// Copies the elements into a new `Vec`.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = Vec::new();
        let bytes = self.size_in_bytes() as u128;
        values
            .try_reserve_exact(self.len)
            .map_err(|_| Error::OutOfMemory {
                space: Space::Pageable,
                bytes,
            })?;
        // SAFETY: the `Vec` has room for the elements, which the copy initialises.
        unsafe {
            self.read_to(values.as_mut_ptr())?;
            values.set_len(self.len);
        }
        Ok(values)
    }

    /// # Safety
    /// `to` is valid for writing `self.len` elements.
    unsafe fn read_to(&self, to: *mut T) -> Result<()> {
        if self.space().is_host() {
            // SAFETY: the caller's contract, and the elements are idle.
            unsafe { to.copy_from_nonoverlapping(self.wait_for_host()?, self.len) };
            return self.device().collect_reports();
        }
        self.wait_for_other_streams(self.home())?;
        let to = to.expose_provenance() as u64;
        // SAFETY: the caller's contract, and the copy is done before this returns.
        unsafe {
            queue_copy(
                self.home(),
                to,
                self.address(),
                self.size_in_bytes(),
                [self.shared_use()],
            )
        }?;
        self.home().synchronize()
    }

    /// Shared uses count too, because a heap's kernels write through them.
    fn wait_for_other_streams(&self, stream: &Stream) -> Result<()> {
        self.holder.allocation().wait_for_other_streams(stream)
    }

    fn home(&self) -> &Stream {
        &self.holder.allocation().home
    }
}

impl<T: Pod, H: HolderMut> Elements<T, H> {
    /// Copies `from`, which has the same length, into the elements.
    pub fn write(&mut self, from: &[T]) -> Result<()> {
        self.write_unreported(from)?;
        self.device().collect_reports()
    }

    /// Like the other `_unreported` methods, this leaves kernels' failures for a later
    /// synchronisation, so that it can be one step of several.
    pub(super) fn write_unreported(&mut self, from: &[T]) -> Result<()> {
        check_lengths(from.len(), self.len)?;
        if self.space().is_host() {
            // SAFETY: the elements are idle, ours alone, and as many as `from`.
            unsafe {
                self.wait_for_host()?
                    .copy_from_nonoverlapping(from.as_ptr(), self.len)
            };
            return Ok(());
        }
        self.wait_for_other_streams(self.home())?;
        let from = from.as_ptr().expose_provenance() as u64;
        let uses = [self.shared_use().exclusive()];
        // SAFETY: the lengths agree, and the copy is done before this returns.
        unsafe {
            queue_copy(
                self.home(),
                self.address(),
                from,
                self.size_in_bytes(),
                uses,
            )
        }?;
        self.home().finish()
    }

    /// Copies `from` into the elements. It has the same length, in any space of the same back end.
    pub fn copy_from(&mut self, from: &Elements<T, impl Holder>) -> Result<()> {
        self.copy_from_unreported(from)?;
        self.device().collect_reports()
    }

    pub(super) fn copy_from_unreported(&mut self, from: &Elements<T, impl Holder>) -> Result<()> {
        from.wait_for_other_streams(self.home())?;
        self.wait_for_other_streams(self.home())?;
        self.queue_copy_from(self.home(), from)?;
        self.home().finish()
    }

    /// Queues [`copy_from`](Self::copy_from) on `stream`. With pageable memory on either side, the
    /// driver may block the host.
    pub fn copy_from_on(&mut self, stream: &Stream, from: &Elements<T, impl Holder>) -> Result<()> {
        if self.space() == Space::Pageable || from.space() == Space::Pageable {
            stream.live_queue("a copy of pageable memory")?;
        }
        self.queue_copy_from(stream, from)
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.fill_unreported(value)?;
        self.device().collect_reports()
    }

    pub(super) fn fill_unreported(&mut self, value: T) -> Result<()> {
        if self.space().is_host() {
            // SAFETY: the elements are idle and ours alone.
            let elements =
                unsafe { slice::from_raw_parts_mut(self.wait_for_host()?.cast(), self.len) };
            elements.fill(MaybeUninit::new(value));
            return Ok(());
        }
        self.wait_for_other_streams(self.home())?;
        self.queue_fill(self.home(), value)?;
        self.home().finish()
    }

    /// Queues [`fill`](Self::fill) on `stream`. Pageable memory is filled by the host, at once.
    pub fn fill_on(&mut self, stream: &Stream, value: T) -> Result<()> {
        if self.space() == Space::Pageable {
            stream.live_queue("a fill of pageable memory")?;
            return self.fill_unreported(value);
        }
        self.queue_fill(stream, value)
    }

    // The callers of these two hold `self` by `&mut`.

    fn queue_copy_from(&self, stream: &Stream, from: &Elements<T, impl Holder>) -> Result<()> {
        check_lengths(from.len, self.len)?;
        let uses = [self.shared_use().exclusive(), from.shared_use()];
        // SAFETY: the lengths agree, and both sides are among the uses.
        unsafe {
            queue_copy(
                stream,
                self.address(),
                from.address(),
                self.size_in_bytes(),
                uses,
            )
        }
    }

    fn queue_fill(&self, stream: &Stream, value: T) -> Result<()> {
        self.holder
            .allocation()
            .check_reachable_from(&stream.device)?;
        let (to, bytes) = (self.address(), self.size_in_bytes());
        if bytes == 0 {
            return Ok(());
        }
        let pattern = bytemuck::bytes_of(&value).to_vec();
        stream.submit(
            iter::once(self.shared_use().exclusive()),
            move |driver, queue| {
                // SAFETY: these are whole elements of an allocation that is among the uses.
                unsafe { repeat(driver, queue, to, bytes, &pattern) }
            },
        )
    }
}

#[inline]
fn check_lengths(from: usize, to: usize) -> Result<()> {
    if from == to {
        Ok(())
    } else {
        Err(Error::LengthMismatch { from, to })
    }
}

/// # Safety
/// Each side is `bytes` long, and is either among the `uses` or stays valid until the copy is done.
#[inline]
unsafe fn queue_copy<const N: usize>(
    stream: &Stream,
    to: u64,
    from: u64,
    bytes: usize,
    uses: [MemoryUse<'_>; N],
) -> Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    // SAFETY: the caller's contract.
    stream.submit(uses.into_iter(), move |driver, queue| unsafe {
        driver.copy(queue, to, from, bytes)
    })
}

/// Fills `bytes` at `to` with copies of `pattern`.
///
/// # Safety
/// As for [`Driver`]. `bytes`, and the distance of `to` from an aligned address, are multiples of
/// the pattern's length.
unsafe fn repeat(
    driver: &dyn Driver,
    queue: Handle,
    to: u64,
    bytes: usize,
    pattern: &[u8],
) -> Result<()> {
    let (units, width): (Vec<_>, _) = match pattern.as_chunks() {
        (words, []) => (
            words
                .iter()
                .map(|&word| Unit::Word(u32::from_ne_bytes(word)))
                .collect(),
            4,
        ),
        _ => (pattern.iter().map(|&byte| Unit::Byte(byte)).collect(), 1),
    };
    // SAFETY: the caller's contract; all of this stays within `bytes`.
    unsafe {
        if units.iter().all(|&unit| unit == units[0]) {
            return driver.fill(queue, to, units[0], bytes / width);
        }
        // Drivers repeat only bytes and words. So write one element, and double it until it is enough.
        for (address, unit) in (to..).step_by(width).zip(units) {
            driver.fill(queue, address, unit, 1)?;
        }
        let mut done = pattern.len();
        while done < bytes {
            driver.copy(queue, to + done as u64, to, done.min(bytes - done))?;
            done *= 2;
        }
    }
    Ok(())
}
