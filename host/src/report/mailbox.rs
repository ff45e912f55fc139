//! The memory in which one module's kernels leave their reports.

use std::ptr;
use std::sync::Arc;

use bytemuck::Zeroable;
pub(super) use slabheap_device::runtime::Mailbox as Head;
use slabheap_device::runtime::{Doorbell, OUTPUT_BYTES, Record};

use crate::driver::Kind;
use crate::memory::Untracked;
use crate::queue::Queue;
use crate::{Coherence, Device, Result};

const HEAD_BYTES: usize = size_of::<Head>();

pub(crate) struct Mailbox {
    memory: Untracked,
    doorbell: Untracked,
    queue: Arc<Queue>,
}

impl Mailbox {
    pub(super) fn new(device: &Device) -> Result<Self> {
        let (mail, bell) = (HEAD_BYTES + OUTPUT_BYTES, size_of::<Doorbell>());
        let mailbox = Self {
            memory: Untracked::new(device, Kind::Device, Coherence::Coarse, mail)?,
            doorbell: Untracked::new(device, Kind::Pinned, Coherence::Fine, bell)?,
            queue: device.side_queue().clone(),
        };
        mailbox.write(&vec![0; mail], Doorbell::zeroed())?;
        Ok(mailbox)
    }

    pub fn address(&self) -> u64 {
        self.memory.address
    }

    pub fn doorbell_address(&self) -> u64 {
        self.doorbell.address
    }

    fn doorbell(&self) -> *mut Doorbell {
        ptr::with_exposed_provenance_mut(self.doorbell.address as usize)
    }

    #[inline]
    fn rings(&self) -> Doorbell {
        // SAFETY: it is host memory that lives as long as `self`, and that a device may write.
        unsafe { self.doorbell().read_volatile() }
    }

    pub(super) fn has_failure(&self) -> bool {
        self.rings().failed != 0
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        let Doorbell { failed, printed } = self.rings();
        failed | printed != 0
    }

    /// The counts and records. While kernels run, the counts may go on rising.
    pub(super) fn head(&self) -> Result<Head> {
        let mut head = Head::zeroed();
        // SAFETY: the memory starts with the head, for which any bytes are valid.
        unsafe { (self.queue).copy(&raw mut head as u64, self.address(), HEAD_BYTES) }?;
        Ok(head)
    }

    /// Takes the output that `head` counts, and clears all. None of the module's kernels is running.
    pub(super) fn empty(&self, head: &Head) -> Result<String> {
        let mut output = vec![0; OUTPUT_BYTES.min(head.printed as usize)];
        let start = self.address() + HEAD_BYTES as u64;
        // SAFETY: the text follows the head, and has room for this much.
        unsafe { (self.queue).copy(output.as_mut_ptr() as u64, start, output.len()) }?;
        self.write(&vec![0; HEAD_BYTES + output.len()], Doorbell::zeroed())?;

        let mut text = String::from_utf8_lossy(&output).into_owned();
        let lost = head.printed - output.len() as u64;
        if lost > 0 {
            text +=
                &format!("\n[{lost} more bytes were printed and lost: synchronise more often]\n");
        }
        Ok(text)
    }

    /// Puts one failure back into the empty mailbox. None of the module's kernels is running.
    pub(super) fn restore(&self, first: Record) -> Result<Head> {
        let head = Head {
            failures: 1,
            first,
            ..Head::zeroed()
        };
        let doorbell = Doorbell {
            failed: 1,
            printed: 0,
        };
        self.write(bytemuck::bytes_of(&head), doorbell)?;
        Ok(head)
    }

    fn write(&self, start: &[u8], doorbell: Doorbell) -> Result<()> {
        // SAFETY: both are ours and large enough, and no kernel is using them.
        unsafe {
            (self.queue).copy(self.address(), start.as_ptr() as u64, start.len())?;
            self.doorbell().write_volatile(doorbell);
        }
        Ok(())
    }
}
