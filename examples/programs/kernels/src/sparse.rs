//! The product of two sparse matrices, whose rows are `Vec`s. Nobody knows a row's length beforehand.
#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};
use slabheap_device::prelude::*;

/// Those of this program.
pub const KERNELS: &[&str] = &[multiply.name()];

/// An element of a row.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Entry {
    /// Its column.
    pub column: u32,
    /// Its value.
    pub value: f32,
}

/// Makes each row of `product` that of `left` times `right`, in order of column.
#[kernel]
pub fn multiply(left: &[StoredVec<Entry>], right: &[StoredVec<Entry>], product: OutVecs<Entry>) {
    for (i, mut row) in product {
        let terms = left[i]
            .iter()
            .map(|it| (it.value, &right[it.column as usize]));
        row.clear();
        row.reserve_exact(terms.clone().map(|(_, other)| other.len()).sum());
        for (factor, other) in terms {
            row.extend(other.iter().map(|&Entry { column, value }| Entry {
                column,
                value: factor * value,
            }));
        }
        row.sort_unstable_by_key(|entry| entry.column);
        row.dedup_by(|next, kept| {
            let is_same = next.column == kept.column;
            kept.value += if is_same { next.value } else { 0.0 };
            is_same
        });
        row.shrink_to_fit();
    }
}
