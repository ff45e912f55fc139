//! What a request asks for, and how far it has come.

use crate::Warp;
use crate::arch::opaque;
use crate::layout::{Class, Layout, Role};

/// What is asked for.
#[derive(Clone, Copy)]
pub struct Need {
    /// A large block's role, or a slab's for a slot of its class. To spare a register, that slab's
    /// length is 1 if the request [is one of a mix](Self::is_mixed), and otherwise 0.
    pub role: Role,
    /// A large block's alignment in pages; 0 or 1 for none.
    pub align_pages: u32,
}

impl Need {
    #[inline(always)]
    pub fn class(self) -> Option<Class> {
        self.role.opaque().class()
    }

    /// The same, having looked at what the other lanes of `warp` ask of the heap.
    #[inline(always)]
    pub fn among(self, warp: Warp) -> Self {
        let class = self.role.slab_class();
        let slots = warp.ballot(self.class().is_some());
        let is_mixed = warp.peers(class.granules()).and(slots) != slots;
        match self.class() {
            Some(_) => Self {
                role: Role::slab(class, is_mixed.into()),
                ..self
            },
            None => self,
        }
    }

    /// Whether it is for a slot, and other classes are being asked for at the same time.
    #[inline(always)]
    pub fn is_mixed(self) -> bool {
        self.class().is_some() & (self.role.opaque().pages() != 0)
    }

    /// Whether its pages come from the bottom of the heap.
    #[inline(always)]
    pub fn is_long(self, layout: &Layout) -> bool {
        layout.is_long(self.role.opaque())
    }

    /// The most pages that its alignment can waste: one less than that alignment.
    #[inline(always)]
    pub fn padding(self) -> u32 {
        self.align_pages.saturating_sub(1)
    }

    /// The fewest pages that could serve it.
    #[inline(always)]
    pub fn fewest_pages(self, layout: &Layout) -> u32 {
        self.class().map_or(self.role.opaque().pages(), |class| {
            layout.pages_for(class.size().into())
        })
    }
}

/// What a lane does next.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Return its block, or null.
    Finish,
    /// Draw a ticket.
    Draw,
    /// Wait for another group to refill the cursor.
    Wait,
    /// Try for pages: to refill the cursor, or as a large block.
    Pages,
    /// Try for a hole.
    Hole,
    /// Find out whether the heap is full.
    Sweep,
    /// Help the sweep that has shut it out, and then try for pages again.
    Help,
}

/// What a step leaves: the next one, and with [`Step::Finish`] the result.
pub type Turn = (Progress, *mut u8);

/// What a request remembers from one step to the next.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Flag {
    /// The lane tries for pages itself. Others in [`Step::Pages`] only help to make the slabs.
    TakesPages = 1 << 3,
    /// The cursor had not been used before.
    Cold = 1 << 4,
    /// The cursor's last tickets for holes were fruitless.
    SkipHoles = 1 << 5,
    /// The cursor is to send its lanes to a sibling.
    Forwards = 1 << 6,
    /// The pool had nothing for the lane's cursor.
    Starved = 1 << 7,
    /// The lane has seen a sweep find a run that is long enough.
    Swept = 1 << 8,
    /// The lane is to drop empty words from the pool's index, and see whether the rover should wrap.
    Tidies = 1 << 9,
    /// The lane has asked the host for more pages.
    Grows = 1 << 10,
    /// The host will give it none.
    Refused = 1 << 11,
}

/// A request's state, packed by hand so that it takes one register. Each field is read through
/// [`opaque`], or LLVM would unpack them all and keep a register for each.
///
/// ```text
/// | shard: 10 | lanes - 1: 6 | tries: 4 | flags: 9 | step: 3 |
/// ```
#[derive(Clone, Copy)]
pub struct Progress(u32);

impl Progress {
    const STEP: u32 = 7;
    const TRIES_SHIFT: u32 = 12;
    const LANES_SHIFT: u32 = 16;
    const SHARD_SHIFT: u32 = 22;

    /// For a lane that draws from `shard` as one of `lanes`.
    #[inline(always)]
    pub fn new(step: Step, shard: u32, lanes: u32) -> Self {
        Self(shard << Self::SHARD_SHIFT | (lanes - 1) << Self::LANES_SHIFT | step as u32)
    }

    #[inline(always)]
    pub fn large() -> Self {
        Self::new(Step::Pages, 0, 1).with(Flag::TakesPages)
    }

    /// Starts over as `fresh`, remembering only a sweep.
    #[inline(always)]
    pub fn restart(self, fresh: Self) -> Self {
        Self(fresh.0 | self.0 & Flag::Swept as u32)
    }

    #[inline(always)]
    pub fn then(self, step: Step) -> Self {
        Self(self.0 & !Self::STEP | step as u32)
    }

    #[inline(always)]
    pub fn with(self, flag: Flag) -> Self {
        self.with_if(true, flag)
    }

    #[inline(always)]
    pub fn with_if(self, condition: bool, flag: Flag) -> Self {
        Self(self.0 | if condition { flag as u32 } else { 0 })
    }

    #[inline(always)]
    pub fn without(self, flag: Flag) -> Self {
        Self(self.0 & !(flag as u32))
    }

    #[inline(always)]
    pub fn with_tries(self, tries: u32) -> Self {
        Self(self.0 & !(15 << Self::TRIES_SHIFT) | tries << Self::TRIES_SHIFT)
    }

    #[inline(always)]
    pub fn is(self, step: Step) -> bool {
        opaque(self.0) & Self::STEP == step as u32
    }

    #[inline(always)]
    pub fn has(self, flag: Flag) -> bool {
        opaque(self.0) & flag as u32 != 0
    }

    /// How many tries for pages or for a hole have missed, from 0 to 15.
    #[inline(always)]
    pub fn tries(self) -> u32 {
        opaque(self.0) >> Self::TRIES_SHIFT & 15
    }

    #[inline(always)]
    pub fn lanes(self) -> u32 {
        (opaque(self.0) >> Self::LANES_SHIFT & 63) + 1
    }

    #[inline(always)]
    pub fn shard(self) -> u32 {
        opaque(self.0) >> Self::SHARD_SHIFT
    }
}
