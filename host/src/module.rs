//! Loading compiled kernels onto a device, and launching them.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use slabheap_device::Signature;

use crate::driver::Handle;
use crate::{Args, Device, Grid, Params, Result, Stream};

/// A kernel crate, compiled for each back end by `slabheap-build`.
///
/// It is program text, trusted like the rest of the executable: loading it runs its initialisers.
#[derive(Clone, Copy)]
pub struct Image {
    /// For NVIDIA GPUs; `None` if it was built without the device toolchain.
    pub ptx: Option<&'static str>,
    /// For AMD GPUs: each target's name, such as `gfx942`, and its code object.
    pub amdgcn: &'static [(&'static str, &'static [u8])],
    /// For the CPU back end: a shared library.
    pub cpu: &'static [u8],
}

/// An [`Image`] loaded on a device. It stays loaded while any of its kernels is held or running.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    device: Device,
    handle: Handle,
}

/// A kernel of a [`Module`], whose parameters are the tuple `P`.
#[derive(Clone, Debug)]
pub struct Kernel<P> {
    module: Module,
    pub(crate) handle: Handle,
    name: &'static str,
    max_block_size: u32,
    params: PhantomData<fn(P)>,
}

impl Device {
    /// Loads `image`. On a GPU the driver compiles it, and an error carries that compiler's log.
    pub fn load(&self, image: &Image) -> Result<Module> {
        let handle = self.driver().load_module(image)?;
        Ok(Module(Arc::new(Loaded {
            device: self.clone(),
            handle,
        })))
    }
}

impl Module {
    /// Finds a kernel by the constant that `#[kernel]` made of it.
    pub fn kernel<P>(&self, signature: Signature<P>) -> Result<Kernel<P>> {
        let name = signature.name();
        // SAFETY: the module lives as long as `self`.
        let (handle, max_block_size) =
            unsafe { self.device().driver().find_kernel(self.0.handle, name) }?;
        Ok(Kernel {
            module: self.clone(),
            handle,
            name,
            max_block_size,
            params: PhantomData,
        })
    }

    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the module is not used again.
        let _ = unsafe { self.device.driver().unload_module(self.handle) };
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
        grid.check(self.name, self.max_block_size)?;
        let uses = args.memory();
        uses.clone()
            .try_for_each(|used| used.allocation.check_reachable_from(&stream.device))?;

        let launch = Launch {
            _slack: MaybeUninit::uninit(),
            _module: self.module.clone(),
            kernel: self.handle,
            params: args.params(),
        };
        stream.submit(uses, move |driver, queue| {
            let Launch { kernel, params, .. } = launch.get();
            // SAFETY: the caller's contract. The module and the arguments' buffers are kept alive.
            unsafe { driver.launch(queue, *kernel, grid, params.pointers().as_ref().as_ptr()) }
        })
    }
}

/// What a launch needs, for as long as a graph may keep it.
#[repr(C)]
struct Launch<P> {
    params: P,
    /// HIP reads a structure as if its size were the next power of two.
    _slack: MaybeUninit<P>,
    _module: Module,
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
