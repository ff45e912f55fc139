//! Buffers whose elements own blocks of a module's heap.

mod boxes;
mod vecs;

use bytemuck::Pod;

pub use self::boxes::BoxBuffer;
pub use self::vecs::{Flat, VecBuffer};
use crate::heap::Lease;
use crate::postponed::postpone;
use crate::{Buffer, Grid, Module, Result, Space};

/// The threads in each block of the kernels that these buffers launch.
const BLOCK_SIZE: u32 = 256;
/// So many blocks keep a multiprocessor busy.
const BLOCKS_PER_MULTIPROCESSOR: u32 = 8;

/// Queues the kernel that frees what the slots own.
type Clear<S> = Box<dyn Fn(&mut Buffer<S>) -> Result<()> + Send + Sync>;

/// Slots that start as zeros, in which a module's kernels keep collections. Dropping it frees those.
struct Owner<S: Pod + Send> {
    /// Taken only in `drop`.
    held: Option<Held<S>>,
}

struct Held<S> {
    slots: Buffer<S>,
    module: Module,
    clear: Clear<S>,
    /// After the slots, whose drop waits for the last kernel that uses them.
    _lease: Option<Lease>,
}

impl<S: Pod + Send> Owner<S> {
    fn new(module: &Module, len: usize, clear: Clear<S>) -> Result<Self> {
        let held = Held {
            _lease: module.0.home.as_ref().map(|home| home.lease()),
            slots: module.device().buffer(Space::Device, len)?,
            module: module.clone(),
            clear,
        };
        Ok(Self { held: Some(held) })
    }

    fn held(&self) -> &Held<S> {
        self.held.as_ref().expect("it has not been dropped")
    }

    fn slots(&self) -> &Buffer<S> {
        &self.held().slots
    }

    fn slots_mut(&mut self) -> &mut Buffer<S> {
        &mut self.held.as_mut().expect("it has not been dropped").slots
    }

    fn module(&self) -> &Module {
        &self.held().module
    }

    fn clear(&mut self) -> Result<()> {
        (self.held.as_mut()).map_or(Ok(()), |held| (held.clear)(&mut held.slots))
    }
}

impl<S: Pod + Send> Drop for Owner<S> {
    fn drop(&mut self) {
        if self.slots().shared_use().allocation.is_in_capture() {
            let held = self.held.take();
            return postpone(Self { held });
        }
        let _relaxed = self.module().device().driver().relax_capture();
        // Only a lost context, or a reset before there was anything to free, fails this.
        let _ = self.clear();
    }
}

/// A thread for each of so many `items`, up to as many as the device runs at once.
fn grid_for(module: &Module, items: usize) -> Grid {
    let resident = module.device().multiprocessors() * BLOCKS_PER_MULTIPROCESSOR * BLOCK_SIZE;
    Grid::covering((items as u64).min(resident.into()), BLOCK_SIZE)
}

/// Implements `Arg` and `SafeArg` for a buffer, by `&` as a slice of `$shared` and by `&mut` as
/// `$own`.
macro_rules! arguments {
    ($buffer:ident<T: $($bound:path),*> as $shared:ident or $own:ident) => {
        impl<T: 'static $(+ $bound)*> Arg<Span<$shared<T>>> for &$buffer<T> {
            fn param(&self) -> Span<$shared<T>> {
                let slots = self.owner.slots();
                Span { start: slots.as_ptr().cast(), len: slots.len() }
            }

            fn memory(&self) -> Option<MemoryUse<'_>> {
                Some(self.owner.slots().shared_use())
            }

            fn demand(&self) -> Demand<'_> {
                Demand::Module(self.owner.module())
            }
        }

        impl<T: 'static $(+ $bound)*> Arg<$own<T>> for &mut $buffer<T> {
            fn param(&self) -> $own<T> {
                $own(self.owner.slots().out_span())
            }

            fn memory(&self) -> Option<MemoryUse<'_>> {
                Some(self.owner.slots().shared_use().exclusive())
            }

            fn demand(&self) -> Demand<'_> {
                Demand::Module(self.owner.module())
            }
        }

        // SAFETY: only the module's kernels fill the slots, with `T`s, and its heap is not reset
        // meanwhile. Through a shared slice they can only read, or fill a `OnceBox` atomically.
        unsafe impl<T: 'static $(+ $bound)*> SafeArg<Span<$shared<T>>> for &$buffer<T> {}
        // SAFETY: as above, and the slots are the launch's alone.
        unsafe impl<T: 'static $(+ $bound)*> SafeArg<$own<T>> for &mut $buffer<T> {}

        impl<T: 'static $(+ $bound)*> $buffer<T> {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.owner.slots().len()
            }

            /// Whether there are none.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Queues the freeing of what each element holds, on the device's default stream.
            pub fn clear(&mut self) -> Result<()> {
                self.owner.clear()
            }
        }

        impl<T: 'static $(+ $bound)*> fmt::Debug for $buffer<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (name, element) = (stringify!($buffer), std::any::type_name::<T>());
                write!(f, "{name}<{element}> of {} in a {:?}", self.len(), self.owner.module())
            }
        }
    };
}
use arguments;
