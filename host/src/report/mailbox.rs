//! The memory in which one module's kernels leave their reports.

use std::ptr;
use std::sync::{Arc, Weak};

use bytemuck::Zeroable;
use parking_lot::Mutex;
use slabheap_device::runtime::{self, Doorbell, OUTPUT_BYTES};

use super::{Cause, Failure, Site};
use crate::driver::{Driver, Kind};
use crate::module::Home;
use crate::{Coherence, Device, Error, Result, Space};

const HEAD_BYTES: usize = size_of::<runtime::Mailbox>();

type Receiver = Arc<dyn Fn(&str) + Send + Sync>;

/// The device lists these, so they hold nothing that holds the device.
pub(crate) struct Mailbox {
    memory: Memory,
    doorbell: Memory,
    home: Weak<Home>,
    pub receiver: Mutex<Receiver>,
}

pub(super) struct Contents {
    head: runtime::Mailbox,
    output: Vec<u8>,
}

struct Memory {
    driver: Arc<dyn Driver>,
    kind: Kind,
    address: u64,
}

impl Mailbox {
    pub fn new(device: &Device, home: Option<&Arc<Home>>) -> Result<Self> {
        let allocate = |kind, coherence, space, bytes: usize| -> Result<Memory> {
            let driver = device.driver().clone();
            let address = driver.allocate(kind, coherence, bytes)?;
            let address = address.ok_or(Error::OutOfMemory {
                space,
                bytes: bytes as u128,
            })?;
            Ok(Memory {
                driver,
                kind,
                address,
            })
        };
        let (mail, bell) = (HEAD_BYTES + OUTPUT_BYTES, size_of::<Doorbell>());
        let mailbox = Self {
            memory: allocate(Kind::Device, Coherence::Coarse, Space::Device, mail)?,
            doorbell: allocate(Kind::Pinned, Coherence::Fine, Space::Pinned, bell)?,
            home: home.map_or_else(Weak::new, Arc::downgrade),
            receiver: Mutex::new(Arc::new(|text| print!("{text}"))),
        };
        mailbox.clear(device, OUTPUT_BYTES)?;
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

    /// Takes what is there. None of the module's kernels is running.
    pub(super) fn empty(&self, device: &Device) -> Result<Option<Contents>> {
        if !self.has_news() {
            return Ok(None);
        }
        let mut head = runtime::Mailbox::zeroed();
        // SAFETY: the memory starts with the head.
        unsafe { device.copy_aside(&raw mut head as u64, self.address(), HEAD_BYTES) }?;
        let mut output = vec![0; OUTPUT_BYTES.min(head.printed as usize)];
        if !output.is_empty() {
            let text = self.address() + HEAD_BYTES as u64;
            // SAFETY: the text follows the head, and has room for this much.
            unsafe { device.copy_aside(output.as_mut_ptr() as u64, text, output.len()) }?;
        }
        self.clear(device, output.len())?;
        Ok(Some(Contents { head, output }))
    }

    fn clear(&self, device: &Device, output_bytes: usize) -> Result<()> {
        let zeros = vec![0u8; HEAD_BYTES + output_bytes];
        // SAFETY: both are ours and large enough, and no kernel is using them.
        unsafe {
            self.doorbell().write_volatile(Doorbell::zeroed());
            device.copy_aside(self.address(), zeros.as_ptr() as u64, zeros.len())
        }
    }

    /// Passes the output on, and describes the failure if there is one.
    pub(super) fn deliver(
        &self,
        Contents { head, output }: Contents,
        device: &Device,
        kernels: Vec<&'static str>,
    ) -> Option<Failure> {
        let mut text = String::from_utf8_lossy(&output).into_owned();
        let lost = head.printed - output.len() as u64;
        if lost > 0 {
            text +=
                &format!("\n[{lost} more bytes were printed and lost: synchronise more often]\n");
        }
        if !text.is_empty() {
            let receiver = self.receiver.lock().clone();
            receiver(&text);
        }
        (head.failures > 0).then(|| Failure {
            cause: Cause::of(&head.first, self.home.upgrade().as_deref()),
            site: Site {
                kernels,
                block: head.first.block,
                thread: head.first.thread as u32,
            },
            failed_threads: head.failures,
            seed: device.seed(),
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the module has waited for its kernels, or none was launched.
        let _ = unsafe { self.driver.free(self.kind, self.address) };
    }
}
