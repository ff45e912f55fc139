//! Finding a module's kernels, and launching them.

use std::marker::PhantomData;
use std::{ptr, slice};

use slabheap_device::Signature;

use crate::driver::{Handle, Unit};
use crate::report::Reporter;
use crate::{Args, Error, Grid, Module, Params, Result, Stream};

/// A kernel of a [`Module`], whose parameters are the tuple `P`.
#[derive(Clone, Debug)]
pub struct Kernel<P> {
    reporter: Reporter,
    /// After the reporter, so that the module is the last to hold its mailbox.
    module: Module,
    pub(crate) handle: Handle,
    max_block_size: u32,
    /// A bit for each parameter that is a `&T`.
    references: u16,
    params: PhantomData<fn(P)>,
}

impl Module {
    /// Finds a kernel by the constant that `#[kernel]` made of it.
    ///
    /// It is refused if the program and the image lay out its parameters differently.
    pub fn kernel<P>(&self, signature: Signature<P>) -> Result<Kernel<P>> {
        let name = signature.name();
        // SAFETY: the module lives as long as `self`.
        let (handle, max_block_size) =
            unsafe { self.device().driver().find_kernel(self.0.code.handle, name) }?;
        if let Some(interface) = signature.interface() {
            let (agreed, key) = (&self.0.code.agreed, (name, ptr::from_ref(interface).addr()));
            if !agreed.lock().contains(&key) {
                self.check_interface(name, interface)?;
                agreed.lock().insert(key);
            }
        }
        Ok(Kernel {
            module: self.clone(),
            handle,
            reporter: Reporter {
                kernel: name,
                monitor: self.0.monitor.clone(),
            },
            max_block_size,
            references: signature.references(),
            params: PhantomData,
        })
    }
}

impl<P: Params> Kernel<P> {
    /// The most threads that a block may have, given the registers that the kernel needs.
    pub fn max_block_size(&self) -> u32 {
        self.max_block_size
    }

    /// Queues the kernel on `stream`, with a tuple of one [`Arg`](crate::Arg) for each parameter.
    ///
    /// ```no_run
    /// # use slabheap::{Grid, Module, Space, Stream};
    /// # mod kernels { pub const square: slabheap_device::Signature<(*mut u32, u64)> = slabheap_device::Signature::new("square"); }
    /// # fn run(module: &Module, stream: &Stream) -> slabheap::Result<()> {
    /// let mut numbers = module.device().buffer_from(Space::Device, &[1, 2, 3])?;
    /// let square = module.kernel(kernels::square)?;
    /// // SAFETY: the kernel touches the three numbers and no more.
    /// unsafe { square.launch(stream, Grid::covering(3, 256), (&mut numbers, 3)) }?;
    /// assert_eq!(numbers.to_vec()?, [1, 4, 9]);
    /// # Ok(()) }
    /// ```
    ///
    /// A panic in the kernel comes back from the next synchronisation of the stream's device, as
    /// [`Error::Kernel`](crate::Error::Kernel).
    ///
    /// A wrong type or number of arguments does not compile:
    ///
    /// ```compile_fail,E0277
    /// # use slabheap::{Buffer, Grid, Kernel, Stream};
    /// unsafe fn run(kernel: Kernel<(*mut u32,)>, stream: &Stream, read_only: &Buffer<u32>) {
    ///     unsafe { kernel.launch(stream, Grid::new(1, 1), (read_only,)) };
    /// }
    /// ```
    ///
    /// # Safety
    /// The kernel's own contract must hold, and its signature must be the one in the image. Memory
    /// that it reaches by raw pointer is not tracked: keep that allocated, and clear of conflicting
    /// use, until the kernel is done. No host slice may be borrowed from memory that it writes.
    pub unsafe fn launch(&self, stream: &Stream, grid: Grid, args: impl Args<P>) -> Result<()> {
        stream.check_device(self.module.device(), "kernel")?;
        let name = self.reporter.kernel;
        grid.check(name, self.max_block_size)?;
        let home = self.module.0.home.as_deref();
        let uses = args
            .memory()
            .chain(home.map(|it| it.uses()).into_iter().flatten());
        uses.clone()
            .try_for_each(|used| used.allocation.check_reachable_from(&stream.device))?;
        if grid.is_empty() {
            return Ok(());
        }

        let params = args.params();
        if self.references != 0 {
            // SAFETY: the caller's contract.
            unsafe { self.check_references(&params, args.empty_buffers()) }?;
        }

        let launch = Launch {
            _module: stream.recording.is_some().then(|| self.module.clone()),
            kernel: self.handle,
            params,
        };
        let checks = home.and_then(|home| home.checks.as_deref());
        let signature = checks.map(|it| (it.ledger.address(), Unit::Word(it.number(name))));
        stream.submit_kernels(
            slice::from_ref(&self.reporter),
            uses,
            move |driver, queue| {
                let Launch { kernel, params, .. } = launch.get();
                // SAFETY: the caller's contract. The module, its heap and the arguments' buffers
                // are kept alive, and a ledger starts with the kernel's number.
                unsafe {
                    if let Some((ledger, number)) = signature {
                        driver.fill(queue, ledger, number, 1)?;
                    }
                    driver.launch(queue, *kernel, grid, params.pointers().as_ref().as_ptr())
                }
            },
        )
    }

    /// Refuses a `&T` that would refer to nothing.
    ///
    /// # Safety
    /// The signature is the kernel's own, so that each of its references is passed as a pointer.
    unsafe fn check_references(&self, params: &P, empty_buffers: u16) -> Result<()> {
        for (index, pointer) in params.pointers().as_ref().iter().enumerate() {
            // SAFETY: the caller's contract.
            let is_null = || unsafe { *pointer.cast::<*const u8>() }.is_null();
            if self.references >> index & 1 == 1 && (empty_buffers >> index & 1 == 1 || is_null()) {
                return Err(Error::EmptyReference {
                    kernel: self.reporter.kernel,
                    position: index + 1,
                });
            }
        }
        Ok(())
    }
}

/// What a launch needs, for as long as a graph may keep it.
struct Launch<P> {
    params: P,
    /// Only a captured launch outlives the call.
    _module: Option<Module>,
    kernel: Handle,
}

impl<P> Launch<P> {
    /// Makes a closure capture the whole, not the fields.
    fn get(&self) -> &Self {
        self
    }
}

// SAFETY: the host only copies the parameters' bytes; what they point to is the launch's contract.
unsafe impl<P: Copy> Send for Launch<P> {}
// SAFETY: as above.
unsafe impl<P: Copy> Sync for Launch<P> {}
