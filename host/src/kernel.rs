//! Finding a module's kernels, and launching them.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::{ptr, slice};

use slabheap_device::Signature;

use crate::args::Demand;
use crate::driver::{Handle, Unit};
use crate::report::Reporter;
use crate::{Args, Error, Grid, Module, Params, Result, SafeArgs, Stream};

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
    /// Whether the program and the image both have it as the same safe function.
    is_safe: bool,
    /// The most shared memory that a launch can give a block, once one has asked.
    shared_limit: OnceLock<u32>,
    params: PhantomData<fn(P)>,
}

impl Module {
    /// Finds a kernel by the constant that `#[kernel]` made of it.
    ///
    /// It is refused if the program and the image lay out its parameters differently.
    pub fn kernel<P>(&self, signature: Signature<P>) -> Result<Kernel<P>> {
        let name = signature.name();
        if !self.0.code.selection.allows(name) {
            return Err(Error::LeftOut(name));
        }
        // SAFETY: the module lives as long as `self`.
        let (handle, max_block_size) =
            unsafe { self.device().driver().find_kernel(self.0.code.handle, name) }?;
        let mut is_safe = false;
        if let Some(interface) = signature.interface() {
            let (agreed, key) = (&self.0.code.agreed, (name, ptr::from_ref(interface).addr()));
            let known = agreed.lock().get(&key).copied();
            is_safe = known.map_or_else(|| self.check_interface(name, interface), Ok)?;
            agreed.lock().insert(key, is_safe);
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
            is_safe,
            shared_limit: OnceLock::new(),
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
    /// A safe function with safe parameters can use [`Stream::launch`] instead.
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
        // SAFETY: the caller's contract.
        unsafe { self.queue::<false>(stream, grid, args) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch). If it `GUARDS_STATICS`, they may be dangling after a reset.
    #[inline]
    unsafe fn queue<const GUARDS_STATICS: bool>(
        &self,
        stream: &Stream,
        grid: Grid,
        args: impl Args<P>,
    ) -> Result<()> {
        stream.check_device(self.module.device(), "kernel")?;
        let name = self.reporter.kernel;
        grid.check(name, self.max_block_size)?;
        let home = self.module.0.home.as_deref();
        let uses = args
            .memory()
            .chain(home.map(|it| it.uses()).into_iter().flatten());
        uses.clone()
            .try_for_each(|used| used.allocation.check_reachable_from(&stream.device))?;
        let shared_bytes = self.meet_demands(&args)?;
        if grid.is_empty() {
            return Ok(());
        }

        let params = args.params();
        if self.references != 0 {
            // SAFETY: the caller's contract.
            unsafe { self.check_references(&params, args.empty_buffers()) }?;
        }

        let launch = Launch {
            module: (GUARDS_STATICS || stream.recording.is_some()).then(|| self.module.clone()),
            kernel: self.handle,
            params,
        };
        let checks = home.and_then(|home| home.checks.as_deref());
        let signature = checks.map(|it| (it.ledger.address(), Unit::Word(it.number(name))));
        stream.submit_kernels(
            slice::from_ref(&self.reporter),
            uses,
            move |driver, queue| {
                let Launch { kernel, params, module } = launch.get();
                // Here no reset can come between the test and the launch.
                if GUARDS_STATICS && module.iter().flat_map(|it| &it.0.home).any(|it| it.is_stale()) {
                    return Err(Error::NotSafe {
                        kernel: name,
                        reason: "its heap has been reset under its statics, so load the module again",
                    });
                }
                // SAFETY: the caller's contract. The module, its heap and the arguments' buffers
                // are kept alive, and a ledger starts with the kernel's number.
                unsafe {
                    if let Some((ledger, number)) = signature {
                        driver.fill(queue, ledger, number, 1)?;
                    }
                    driver.launch(queue, *kernel, grid, shared_bytes, params.pointers().as_ref().as_ptr())
                }
            },
        )
    }

    /// Refuses an argument that does not suit the kernel, and returns a block's shared memory.
    #[inline]
    fn meet_demands(&self, args: &impl Args<P>) -> Result<u32> {
        let (kernel, mut bytes) = (self.reporter.kernel, 0_usize);
        for (demand, position) in args.demands().zip(1..) {
            let problem = match demand {
                Demand::Module(module) if !Arc::ptr_eq(&module.0, &self.module.0) => {
                    "holds the collections of another module"
                }
                Demand::Refusal(problem) => problem,
                Demand::SharedMemory(more) => {
                    bytes = bytes.saturating_add(more);
                    continue;
                }
                _ => continue,
            };
            return Err(Error::BadArgument {
                kernel,
                position,
                problem,
            });
        }
        if bytes == 0 {
            return Ok(0);
        }
        let limit = match self.shared_limit.get() {
            Some(&limit) => limit,
            // SAFETY: the module lives as long as `self`.
            None => unsafe {
                self.module
                    .device()
                    .driver()
                    .allow_shared_memory(self.handle)
            }?,
        };
        let _ = self.shared_limit.set(limit);
        (u32::try_from(bytes).ok().filter(|&bytes| bytes <= limit)).ok_or(Error::SharedMemory {
            kernel,
            bytes,
            limit,
        })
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

impl Stream {
    /// Queues a kernel that is a safe function, with a tuple of one [`SafeArg`](crate::SafeArg) for
    /// each parameter. An `unsafe fn` gives [`Error::NotSafe`], and needs [`Kernel::launch`].
    ///
    /// ```no_run
    /// use slabheap::{Grid, Module, Space, Stream};
    /// use slabheap_device::{Out, kernel};
    ///
    /// #[kernel]
    /// fn square_all(numbers: &[u32], squares: Out<u32>) {
    ///     for (i, square) in squares {
    ///         *square = numbers[i] * numbers[i];
    ///     }
    /// }
    ///
    /// # fn run(module: &Module, stream: &Stream) -> slabheap::Result<()> {
    /// let numbers = module.device().buffer_from(Space::Device, &[1, 2, 3])?;
    /// let mut squares = module.device().buffer(Space::Device, 3)?;
    /// stream.launch(&module.kernel(square_all)?, Grid::covering(3, 256), (&numbers, &mut squares))?;
    /// assert_eq!(squares.to_vec()?, [1, 4, 9]);
    /// # Ok(()) }
    /// ```
    ///
    /// A panic in the kernel comes back from the next synchronisation of the stream's device, as
    /// [`Error::Kernel`].
    pub fn launch<P: Params>(
        &self,
        kernel: &Kernel<P>,
        grid: Grid,
        args: impl SafeArgs<P>,
    ) -> Result<()> {
        if !kernel.is_safe {
            return Err(Error::NotSafe {
                kernel: kernel.reporter.kernel,
                reason: "it is an `unsafe fn`, takes a `'static` reference, or is another function in the image",
            });
        }
        // SAFETY: a safe function has no contract but that of its parameters' types, which the
        // arguments keep.
        unsafe { kernel.queue::<true>(self, grid, args) }
    }
}

/// What a launch needs, for as long as a graph may keep it.
struct Launch<P> {
    params: P,
    /// Only a captured launch outlives the call.
    module: Option<Module>,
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
