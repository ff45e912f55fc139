//! Where a case records its results, as words of 128 bits.

use crate::Kind;
use crate::value::Value;

/// Records each expression, under its own source as a label.
macro_rules! see {
    ($trace:ident, $($value:expr),+ $(,)?) => {{
        $($trace.record(stringify!($value), &$value);)+
    }};
}

/// A word, and what the host knows of it.
#[cfg(not(slabheap_image))]
#[derive(Clone, Copy, Debug)]
pub struct Word {
    /// The word.
    pub bits: u128,
    /// Its type.
    pub kind: Kind,
    /// The expression whose value it belongs to.
    pub label: &'static str,
    /// Its position among the words of that value.
    pub part: usize,
}

/// What one thread has recorded.
#[cfg(not(slabheap_image))]
#[derive(Default)]
pub struct Trace<'a> {
    /// In order.
    pub words: alloc::vec::Vec<Word>,
    label: &'static str,
    part: usize,
    lifetime: core::marker::PhantomData<&'a ()>,
}

#[cfg(not(slabheap_image))]
impl Trace<'_> {
    pub(crate) fn write_to(_: &mut [u128], _: impl FnOnce(&mut Trace)) {
        unreachable!("kernels run from images")
    }

    pub(crate) fn record(&mut self, label: &'static str, value: &(impl Value + ?Sized)) {
        (self.label, self.part) = (label, 0);
        value.record(self);
    }

    pub(crate) fn put(&mut self, bits: u128, kind: Kind) {
        self.words.push(Word {
            bits,
            kind,
            label: self.label,
            part: self.part,
        });
        self.part += 1;
    }
}

/// What one thread has recorded.
#[cfg(slabheap_image)]
pub struct Trace<'a> {
    /// The last takes whatever does not fit.
    words: &'a mut [u128],
    len: usize,
}

#[cfg(slabheap_image)]
impl Trace<'_> {
    /// Leaves in `words` how many words `case` records, and then those that fit.
    pub(crate) fn write_to(words: &mut [u128], case: impl FnOnce(&mut Trace)) {
        if let [len, words @ ..] = words
            && !words.is_empty()
        {
            let mut trace = Trace { words, len: 0 };
            case(&mut trace);
            *len = trace.len as u128;
        }
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, _: &'static str, value: &(impl Value + ?Sized)) {
        value.record(self);
    }

    #[inline]
    pub(crate) fn put(&mut self, bits: u128, _: Kind) {
        let index = self.len.min(self.words.len() - 1);
        // SAFETY: `words` is not empty. A check here would be repeated in every case.
        *unsafe { self.words.get_unchecked_mut(index) } = bits;
        self.len += 1;
    }
}
