//! Giving a GPU's threads the stack that its modules need, and telling the modules what they have.
//!
//! The limit belongs to the context, which all `Device`s of one GPU share. A module's recursive
//! functions check against its copy of the limit, so each copy must follow it.

use bytemuck::Zeroable;
use parking_lot::Mutex;
use slabheap_device::descriptor::Stack;

use crate::{Backend, Device, Result};

/// Those of every loaded module.
static COPIES: Mutex<Vec<LimitCopy>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
struct LimitCopy {
    gpu: (Backend, usize),
    /// Where the module's [`Stack`] starts with the limit.
    address: u64,
    least: usize,
}

/// Keeps a module's copy of the limit true. It must be dropped before the module is unloaded.
pub(crate) struct StackLimit(LimitCopy);

impl StackLimit {
    /// Raises the limit to what the module wants, or to what it needs if the card cannot spare that.
    ///
    /// # Safety
    /// `address` is the [`Stack`] of a module on `device`.
    pub unsafe fn follow(device: &Device, address: u64) -> Result<Self> {
        let (mut stack, driver) = (Stack::zeroed(), device.driver());
        // SAFETY: the caller's contract.
        unsafe { (device.side_queue()).copy(&raw mut stack as u64, address, size_of::<Stack>()) }?;
        let copy = LimitCopy {
            gpu: (device.backend(), device.index()),
            address,
            least: stack.least as usize,
        };
        let mut copies = COPIES.lock();
        let limit = driver.stack_size()?;
        let raise_to = |bytes: u32| match bytes as usize > limit {
            true => driver.set_stack_size(bytes as usize),
            false => Ok(()),
        };
        raise_to(stack.wanted).or_else(|_| raise_to(stack.least))?;
        copy.write(device, driver.stack_size()?)?;
        Ok(Self(*copies.push_mut(copy)))
    }
}

impl Drop for StackLimit {
    fn drop(&mut self) {
        COPIES.lock().retain(|copy| *copy != self.0);
    }
}

impl LimitCopy {
    fn write(&self, device: &Device, limit: usize) -> Result<()> {
        let limit = u32::try_from(limit).unwrap_or(u32::MAX);
        // SAFETY: the module is loaded for as long as it is listed, and kernels only read the word.
        unsafe {
            (device.side_queue()).copy(self.address, &raw const limit as u64, size_of::<u32>())
        }
    }
}

impl Device {
    /// Sets each thread's stack, for kernels that recurse more deeply than `core` and `alloc` do.
    ///
    /// A GPU reserves that much for every thread that can be resident, and first waits for its
    /// kernels. It keeps at least what the loaded modules need without recursion, and the CPU back
    /// end keeps at least 256 KiB.
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        let (copies, driver) = (COPIES.lock(), self.driver());
        let own = copies
            .iter()
            .filter(|it| it.gpu == (self.backend(), self.index()));
        let tell = |limit| own.clone().try_for_each(|copy| copy.write(self, limit));
        let bytes = own.clone().map(|it| it.least).fold(bytes, usize::max);
        // Another thread may launch meanwhile, and no copy may ever promise too much.
        tell(bytes.min(driver.stack_size()?))?;
        let set = driver.set_stack_size(bytes);
        tell(driver.stack_size()?).and(set)
    }
}
