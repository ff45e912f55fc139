//! Advice, prefetches and attributes of managed memory.

use std::iter;
use std::ops::Range;

use bytemuck::Pod;

use crate::{Device, Elements, Error, Holder, MemoryUse, Result, Space, Stream};

/// A processor with memory of its own. There is no number for the host, or for nowhere:
///
/// ```compile_fail,E0600
/// let nowhere = slabheap::Location::Device(-2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    /// The host.
    Host,
    /// The device of the same back end with this index.
    Device(usize),
}

/// A hint on how managed memory will be used. None moves data, and none clears another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Each reader may keep a copy, which makes writes slow.
    SetReadMostly,
    /// Undoes that.
    UnsetReadMostly,
    /// Pages should stay at this location.
    SetPreferredLocation(Location),
    /// Undoes that.
    UnsetPreferredLocation,
    /// Pages stay mapped for this processor wherever they lie.
    SetAccessedBy(Location),
    /// Undoes that.
    UnsetAccessedBy(Location),
}

/// All four attributes of a [`ManagedRange`]. The default is that of fresh memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeAttributes {
    /// See [`ManagedRange::read_mostly`].
    pub read_mostly: bool,
    /// See [`ManagedRange::preferred_location`].
    pub preferred_location: Option<Location>,
    /// See [`ManagedRange::accessed_by`].
    pub accessed_by: Vec<Location>,
    /// See [`ManagedRange::last_prefetch_location`].
    pub last_prefetch_location: Option<Location>,
}

/// Some managed memory. Its methods act on every host page that it touches, and an attribute is
/// reported only if it holds for all of them.
///
/// ```
/// # use slabheap::{Advice, Device, Location, Simulation, Space};
/// # let device = Device::simulated(Simulation::default());
/// let buffer = device.buffer::<u8>(Space::Managed, 1 << 20)?;
/// let gpu = Location::Device(device.index());
/// buffer.slice(..100)?.managed()?.advise(Advice::SetPreferredLocation(gpu))?;
/// assert_eq!(buffer.slice(..200)?.managed()?.preferred_location()?, Some(gpu));
/// assert_eq!(buffer.managed()?.preferred_location()?, None);
/// # Ok::<(), slabheap::Error>(())
/// ```
///
/// What a C interface must refuse at run time cannot be written here. There is no list of
/// attributes to leave empty or null, and no output to leave null or give a wrong size:
///
/// ```compile_fail,E0061
/// # fn query(range: slabheap::ManagedRange) {
/// range.attributes(&[]);
/// # }
/// ```
/// ```compile_fail,E0308
/// # fn query(range: slabheap::ManagedRange) -> slabheap::Result<()> {
/// let seven_bytes: [u8; 7] = range.accessed_by()?;
/// # Ok(()) }
/// ```
///
/// There is no unknown advice, and no range of memory that has been freed:
///
/// ```compile_fail,E0308
/// # fn advise(range: slabheap::ManagedRange) {
/// range.advise(999);
/// # }
/// ```
/// ```compile_fail,E0505
/// # fn query(buffer: slabheap::Buffer<u8>) -> slabheap::Result<bool> {
/// let range = buffer.managed()?;
/// drop(buffer);
/// range.read_mostly()
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct ManagedRange<'a> {
    memory: MemoryUse<'a>,
    start: u64,
    end: u64,
}

impl<T: Pod, H: Holder> Elements<T, H> {
    /// The elements as a managed range. They must be in [`Space::Managed`], and at least one.
    pub fn managed(&self) -> Result<ManagedRange<'_>> {
        match self.space() {
            Space::Managed if self.is_empty() => Err(Error::EmptyRange),
            Space::Managed => Ok(ManagedRange {
                memory: self.shared_use(),
                start: self.address(),
                end: self.address() + self.size_in_bytes() as u64,
            }),
            space => Err(Error::NotManaged(space)),
        }
    }
}

impl ManagedRange<'_> {
    /// The bytes in a host page, which is what ranges are rounded to.
    pub fn page_size() -> usize {
        page_size::get()
    }

    /// Sets or unsets a hint.
    pub fn advise(&self, advice: Advice) -> Result<()> {
        if let Advice::SetPreferredLocation(location)
        | Advice::SetAccessedBy(location)
        | Advice::UnsetAccessedBy(location) = advice
        {
            self.check(location)?;
        }
        self.device().driver().advise(self.addresses(), advice)
    }

    /// Queues a move of the pages to `location`.
    pub fn prefetch_on(&self, stream: &Stream, location: Location) -> Result<()> {
        self.check(location)?;
        check_concurrent_access(stream.device().capabilities().concurrent_managed_access)?;
        stream.live_queue("a prefetch")?;
        let addresses = self.addresses();
        stream.submit(iter::once(self.memory), move |driver, queue| {
            // SAFETY: the allocation is among the uses, and a prefetch changes no contents.
            unsafe { driver.prefetch(queue, addresses.clone(), location) }
        })
    }

    /// Whether it is advised as read-mostly.
    pub fn read_mostly(&self) -> Result<bool> {
        self.device().driver().read_mostly(self.addresses())
    }

    /// Where it is advised to stay, which need not be where it is.
    pub fn preferred_location(&self) -> Result<Option<Location>> {
        self.device().driver().preferred_location(self.addresses())
    }

    /// Who it is advised to stay mapped for: the host first, then devices by index.
    pub fn accessed_by(&self) -> Result<Vec<Location>> {
        let mut locations = self.device().driver().accessed_by(self.addresses())?;
        locations.sort();
        Ok(locations)
    }

    /// Where it was last asked to move, whether or not it has yet.
    pub fn last_prefetch_location(&self) -> Result<Option<Location>> {
        self.device()
            .driver()
            .last_prefetch_location(self.addresses())
    }

    /// All four attributes.
    pub fn attributes(&self) -> Result<RangeAttributes> {
        Ok(RangeAttributes {
            read_mostly: self.read_mostly()?,
            preferred_location: self.preferred_location()?,
            accessed_by: self.accessed_by()?,
            last_prefetch_location: self.last_prefetch_location()?,
        })
    }

    /// Drivers answer "invalid device" both for one that is not there and for one that is unable.
    fn check(&self, location: Location) -> Result<()> {
        let capabilities = match location {
            Location::Host => return Ok(()),
            Location::Device(index) if index == self.device().index() => {
                self.device().capabilities()
            }
            Location::Device(index) => self.device().properties_of(index)?.capabilities,
        };
        check_concurrent_access(capabilities.concurrent_managed_access)
    }

    fn device(&self) -> &Device {
        self.memory.allocation.device()
    }

    fn addresses(&self) -> Range<u64> {
        self.start..self.end
    }
}

fn check_concurrent_access(supported: bool) -> Result<()> {
    match supported {
        true => Ok(()),
        false => Err(Error::Unsupported(
            "placing managed memory needs a device with concurrent managed access",
        )),
    }
}
