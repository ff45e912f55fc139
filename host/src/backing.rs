//! What heaps and arenas both ask of the buffer behind them.

use std::ops::Range;

use bytemuck::Pod;

use crate::{Buffer, Coherence, Error, Result, Space};

impl Buffer<u8> {
    /// Refuses host memory and fine-grained memory, where a GPU's atomics are slow or silently fail.
    /// Other memory gets a gate, and is this device's alone from now on.
    pub(crate) fn dedicate_to_allocator(&self) -> Result<()> {
        if self.space().is_host() {
            return Err(Error::Unsupported(
                "a heap or arena must lie in device or managed memory",
            ));
        }
        if self.space() != Space::PooledDevice
            && self.device().coherence(self.address())? == Some(Coherence::Fine)
        {
            return Err(Error::Unsupported(
                "a heap or arena cannot lie in fine-grained memory",
            ));
        }
        self.add_gate();
        Ok(())
    }

    /// Copies out `len` values at `address`, if they lie within the addresses `bounds` of the buffer.
    pub(crate) fn read_at<T: Pod>(
        &self,
        bounds: Range<u64>,
        address: u64,
        len: usize,
    ) -> Result<Vec<T>> {
        let bytes = len as u128 * size_of::<T>() as u128;
        if address < bounds.start || u128::from(address) + bytes > bounds.end.into() {
            return Err(Error::Outside {
                address,
                bytes,
                bounds,
            });
        }
        let start = (address - self.address()) as usize;
        let mut values = bytemuck::zeroed_vec(len);
        self.slice(start..start + bytes as usize)?
            .read(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}
