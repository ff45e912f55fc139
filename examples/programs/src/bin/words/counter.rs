//! Counting on the device.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use programs::{Rig, Stopwatch};
use programs_kernels::words::{self, SPAN, Totals};
use slabheap::{Buffer, Space};

/// The spans that are split before their words are counted, which bounds the live strings.
const SPANS_AT_ONCE: usize = 1 << 18;

/// Enough for a text of `len` bytes: for the strings of one-letter words, and for a table in which
/// every word is new.
pub fn heap_size(len: usize) -> usize {
    (16 << 20) + 48 * len.min(SPANS_AT_ONCE * SPAN) + 12 * len
}

/// How often each word occurs. If `shows_heap`, the heap is shown with the first strings in it.
///
/// # Safety
/// `text` is UTF-8.
pub unsafe fn count(
    rig: &Rig,
    watch: &mut Stopwatch,
    text: &Buffer<u8>,
    shows_heap: bool,
) -> Result<HashMap<String, u64>> {
    let (device, spans) = (&rig.device, text.len().div_ceil(SPAN));
    let mut lists = device.buffer(Space::Device, spans.min(SPANS_AT_ONCE))?;
    let bucket_count = spans.next_power_of_two();
    let mut buckets = device.buffer(Space::Device, bucket_count)?;
    let mut totals = device.buffer::<Totals>(Space::Device, 1)?;
    for first in (0..spans).step_by(SPANS_AT_ONCE) {
        let len = SPANS_AT_ONCE.min(spans - first);
        let arguments = (text, first, len, &mut lists);
        // SAFETY: the caller's contract, and there is a list for each span.
        watch.time("split", || unsafe {
            rig.launch(words::split_words, len, arguments)
        })?;
        if shows_heap && first == 0 {
            rig.show_heap("The strings of a text")?;
        }
        let arguments = (
            &lists.slice(..len)?,
            &mut buckets,
            bucket_count,
            &mut totals,
        );
        // SAFETY: the lists were just made, and the table is this kernel's.
        watch.time("count", || unsafe {
            rig.launch(words::count_words, len, arguments)
        })?;
    }

    let Totals { words, bytes } = totals.to_vec()?[0];
    let mut entries = device.buffer(Space::Device, words as usize)?;
    let mut letters = device.buffer(Space::Device, bytes as usize)?;
    totals.fill(Totals::default())?;
    let arguments = (&buckets, &mut entries, &mut letters, &mut totals);
    // SAFETY: there is room for the totals, and the table is not used again.
    watch.time("drain", || unsafe {
        rig.launch(words::drain, bucket_count, arguments)
    })?;

    let letters = String::from_utf8(letters.to_vec()?)?;
    let counts: HashMap<_, _> = (entries.to_vec()?.into_iter())
        .map(|entry| (letters[entry.start..][..entry.len].to_owned(), entry.count))
        .collect();
    ensure!(counts.len() as u64 == words, "a word is in the table twice");
    Ok(counts)
}
