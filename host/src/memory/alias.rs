//! A second owner of a buffer's memory.

use bytemuck::Pod;

use super::{Buffer, Owned};

impl<T: Pod> Buffer<T> {
    /// The same elements, which stay allocated until both buffers are dropped.
    ///
    /// # Safety
    /// The result is never written through, and no host slice is borrowed from it.
    pub(crate) unsafe fn alias(&self) -> Self {
        Self::new(Owned(self.holder.0.clone()), 0, self.len)
    }
}
