//! Splitting a text into `String`s, and counting them in a chained hash table of `Box`ed nodes.
//!
//! A word is what lies between white space, in lower case, less the punctuation at its ends.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::ptr::null_mut;

use bytemuck::{Pod, Zeroable};
use slabheap_device::atomic::{Order, Word};
use slabheap_device::{RawVec, kernel, thread};

use crate::{count_up, home};

/// Those of this program.
pub const KERNELS: &[&str] = &[split_words.name(), count_words.name(), drain.name()];

/// A thread splits off the words that start in this many bytes of the text.
pub const SPAN: usize = 64;

struct Node {
    word: String,
    count: u64,
    next: *mut Node,
}

/// How many different words there are, and their bytes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Totals {
    /// The words.
    pub words: u64,
    /// Their bytes.
    pub bytes: u64,
}

/// A word and its count, for the host.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    /// Where the word starts among the letters.
    pub start: usize,
    /// Its bytes.
    pub len: usize,
    /// How often it occurs.
    pub count: u64,
}

/// The words that start in span `number` of `text`.
fn words_of_span(text: &str, number: usize) -> Vec<String> {
    let mut start = text.ceil_char_boundary(number * SPAN);
    let end = text.ceil_char_boundary((number + 1) * SPAN);
    let mut in_word = text[..start].ends_with(|letter: char| !letter.is_whitespace());
    let mut words = Vec::new();
    while start < end {
        // The rest of an earlier span's word is skipped only as far as this span goes.
        let rest = if in_word {
            &text[start..end]
        } else {
            &text[start..]
        };
        let (len, gap) = rest
            .char_indices()
            .find(|(_, letter)| letter.is_whitespace())
            .map_or((rest.len(), 0), |(len, gap)| (len, gap.len_utf8()));
        let word = rest[..len].trim_matches(|letter: char| !letter.is_alphanumeric());
        if !in_word && !word.is_empty() {
            words.push(word.to_lowercase());
        }
        (start, in_word) = (start + len + gap, false);
    }
    words
}

/// Splits `len` spans of `text`, which is UTF-8, from span `first` on, into a list each.
#[kernel]
pub unsafe fn split_words(text: &[u8], first: usize, len: usize, lists: *mut RawVec<String>) {
    // SAFETY: the launch passes UTF-8, and a list for each span.
    unsafe {
        let text = str::from_utf8_unchecked(text);
        for span in thread::share(len) {
            *lists.add(span) = words_of_span(text, first + span).into();
        }
    }
}

/// The node for `word` in the chain from `node`, before `end`.
///
/// # Safety
/// The chain is the table's, and has been acquired.
unsafe fn find(mut node: *mut Node, end: *mut Node, word: &str) -> Option<*mut Node> {
    // SAFETY: once a node is in the table, only its count changes.
    unsafe {
        while node != end && (*node).word != word {
            node = (*node).next;
        }
    }
    (node != end).then_some(node)
}

/// Counts `word` in the chain of `bucket`.
///
/// # Safety
/// `bucket` is the word's, and `totals` is valid.
unsafe fn count_word(bucket: Word, word: String, totals: *mut Totals) {
    let mut head = bucket.load(Order::Acquire) as *mut Node;
    // SAFETY: the caller's contract. The new node is this thread's until the exchange succeeds.
    unsafe {
        if let Some(known) = find(head, null_mut(), &word) {
            return Word::at(&raw mut (*known).count).add(1, Order::Relaxed);
        }
        let (bytes, count, next) = (word.len(), 1, head);
        let new = Box::into_raw(Box::new(Node { word, count, next }));
        loop {
            let seen = bucket.compare_exchange(head as u64, new as u64, Order::AcqRel) as *mut Node;
            if seen == head {
                count_up(&raw mut (*totals).words, 1);
                count_up(&raw mut (*totals).bytes, bytes);
                return;
            }
            // Other threads have added nodes, and perhaps this very word.
            if let Some(known) = find(seen, head, &(*new).word) {
                drop(Box::from_raw(new));
                return Word::at(&raw mut (*known).count).add(1, Order::Relaxed);
            }
            (head, (*new).next) = (seen, seen);
        }
    }
}

/// Moves the words of `lists` into a table of `len` buckets, a power of two.
#[kernel]
pub unsafe fn count_words(
    lists: &[RawVec<String>],
    buckets: *mut u64,
    len: usize,
    totals: *mut Totals,
) {
    for list in thread::share(lists.len()) {
        // SAFETY: `split_words` has made the lists, and the buckets are zeroed or left by this kernel.
        unsafe {
            for word in lists[list].into_vec() {
                count_word(Word::at(buckets.add(home(&word, len))), word, totals);
            }
        }
    }
}

/// Frees the table, and writes out its words. `written` starts as zeros.
#[kernel]
pub unsafe fn drain(buckets: &[u64], entries: *mut Entry, letters: *mut u8, written: *mut Totals) {
    for bucket in thread::share(buckets.len()) {
        let mut next = buckets[bucket] as *mut Node;
        while !next.is_null() {
            // SAFETY: the chain is this thread's, and the launch passes room for the totals.
            unsafe {
                let node = Box::from_raw(next);
                let (len, count) = (node.word.len(), node.count);
                let start = count_up(&raw mut (*written).bytes, len);
                letters.add(start).copy_from(node.word.as_ptr(), len);
                let place = count_up(&raw mut (*written).words, 1);
                *entries.add(place) = Entry { start, len, count };
                next = node.next;
            }
        }
    }
}
