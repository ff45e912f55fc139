//! A heap that finds misuse of its blocks.

use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Zeroable;
use parking_lot::Mutex;
use slabheap_device::checked::{Finding, Header, Ledger, MisuseKind, Origin};

use crate::heap::Snapshot;
use crate::{Block, Buffer, Device, Error, Heap, Image, Misuse, Module, Result, Site, Space};

/// A [`Heap`] whose collections have guard bytes, poison and delayed reuse.
///
/// The kernel crate must enable the `checked` feature of `slabheap-device`. Its kernels then fail
/// with [`Cause::Misuse`](crate::Cause::Misuse) when they free a damaged block or free one twice,
/// and [`check`](Self::check) finds the damage that they have not met. They run one at a time.
///
/// ```no_run
/// # fn run(device: &slabheap::Device, kernels: &slabheap::Image) -> slabheap::Result<()> {
/// let heap = device.checked_heap(64 << 20)?;
/// let module = heap.load(kernels)?;
/// // Launch kernels here.
/// heap.check_empty()?;
/// # Ok(()) }
/// ```
pub struct CheckedHeap {
    heap: Heap,
    checks: Arc<Checks>,
}

/// What the modules on a checked heap share.
pub(crate) struct Checks {
    pub ledger: Buffer<Ledger>,
    /// The kernels that were launched. A kernel's number is its index plus one.
    kernels: Mutex<Vec<&'static str>>,
}

impl Device {
    /// A checked heap of `size` bytes. Each block takes at least 112 more than it asks for.
    pub fn checked_heap(&self, size: usize) -> Result<CheckedHeap> {
        let ledger = self.buffer(Space::Device, 1)?;
        ledger.add_gate();
        Ok(CheckedHeap {
            heap: self.heap(size)?,
            checks: Arc::new(Checks {
                ledger,
                kernels: Mutex::default(),
            }),
        })
    }
}

impl CheckedHeap {
    /// As [`Heap::load`]. Modules that are loaded through the plain heap are not checked, and must
    /// not trade blocks with those that are.
    pub fn load(&self, image: &Image) -> Result<Module> {
        self.heap.load_with(image, Some(self.checks.clone()))
    }

    /// Verifies the heap's metadata, the guards of live blocks and the poison of freed ones.
    pub fn check(&self) -> Result<()> {
        (self.heap).inspect(|snapshot| self.audit(snapshot, |kind| kind != MisuseKind::Leak))
    }

    /// As [`check`](Self::check), and each live block is a leak.
    pub fn check_empty(&self) -> Result<()> {
        self.heap.inspect(|snapshot| self.audit(snapshot, |_| true))
    }

    fn audit(&self, snapshot: &Snapshot, counts: impl Fn(MisuseKind) -> bool) -> Result<()> {
        snapshot.check()?;
        let mut found = Vec::new();
        let examine = |block: Block, words: &[u64]| {
            let finding = match Header::of(words) {
                Some(header) => (header.damage(words))
                    .or(header.is_live().then_some(MisuseKind::Leak))
                    .map(|kind| header.finding(kind, block.address)),
                None => Some(Finding {
                    kind: MisuseKind::Leak as u64,
                    address: block.address,
                    origin: Origin {
                        size: block.size,
                        ..Origin::zeroed()
                    },
                }),
            };
            let misuse = finding.and_then(|finding| self.checks.describe(finding));
            found.extend(misuse.filter(|misuse| counts(misuse.kind)));
        };
        // SAFETY: of a block with a header, only the checker's marks are looked at.
        unsafe { snapshot.visit_blocks(&snapshot.live_blocks()?, examine) }?;
        // Damage comes before leaks, since the message shows only the first few.
        found.sort_by_key(|misuse| misuse.kind == MisuseKind::Leak);
        match found[..] {
            [] => Ok(()),
            _ => Err(Error::Misuse(found)),
        }
    }
}

impl Checks {
    /// `None` if nothing was found.
    pub fn describe(&self, finding: Finding) -> Option<Misuse> {
        let origin = finding.origin;
        let index = (origin.kernel as usize).checked_sub(1);
        let kernel = index.and_then(|index| self.kernels.lock().get(index).copied());
        Some(Misuse {
            kind: bytemuck::checked::try_cast(finding.kind).ok()?,
            address: finding.address,
            size: origin.size,
            allocated_by: kernel.map(|kernel| Site {
                kernels: vec![kernel],
                block: origin.block,
                thread: origin.thread as u32,
            }),
        })
    }

    /// The number under which `kernel` signs its blocks.
    pub fn number(&self, kernel: &'static str) -> u32 {
        let mut kernels = self.kernels.lock();
        let known = kernels.iter().position(|&name| name == kernel);
        1 + known.unwrap_or_else(|| {
            kernels.push(kernel);
            kernels.len() - 1
        }) as u32
    }
}

/// The statistics of the plain heap count the checker's marks, and the freed blocks that it holds
/// back.
impl Deref for CheckedHeap {
    type Target = Heap;

    fn deref(&self) -> &Heap {
        &self.heap
    }
}
