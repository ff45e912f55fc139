//! Loading compiled kernels onto a device, and binding them to a heap.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytemuck::Zeroable;
use parking_lot::Mutex;
use slabheap_device::descriptor::STACK_SYMBOL;
use slabheap_device::runtime::{BINDING_SYMBOL, Binding, Stamp};

use crate::checked::Checks;
use crate::driver::{Driver, Handle};
use crate::image::Selection;
use crate::postponed::postpone;
use crate::report::Monitor;
use crate::stack::StackLimit;
use crate::{Backend, Device, Error, Heap, Image, Result};

/// An [`Image`] loaded on a device. It stays loaded while any of its kernels is held or running.
///
/// Each load has its own statics. [`Heap::load`] also gives it a heap for its collections.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Loaded>);

#[derive(Clone)]
pub(crate) struct Loaded {
    device: Device,
    pub monitor: Arc<Monitor>,
    /// Dropped after the mailbox, whose freeing also waits for launches by raw handle.
    pub code: Arc<Code>,
    pub home: Option<Arc<Home>>,
}

/// The heap that a module is bound to.
pub(crate) struct Home {
    pub heap: Heap,
    pub checks: Option<Arc<Checks>>,
    /// How often the heap had been reset before the module was loaded.
    pub resets: usize,
}

/// The driver's module.
pub(crate) struct Code {
    driver: Arc<dyn Driver>,
    pub handle: Handle,
    pub selection: Selection,
    /// On a GPU.
    stack_limit: Option<StackLimit>,
    /// The kernels whose parameters have been checked, each with the address of its interface,
    /// and whether it is safe.
    pub agreed: Mutex<HashMap<(&'static str, usize), bool>>,
}

impl Device {
    /// Loads `image` with no heap of its own: its kernels can take heaps as parameters, but panic
    /// if they use the global allocator.
    ///
    /// On a GPU the driver compiles the image, and an error carries that compiler's log. An image
    /// that was built for another version of the heap's layout is refused.
    pub fn load(&self, image: &Image) -> Result<Module> {
        Module::load(self, image, None)
    }
}

impl Module {
    pub(crate) fn load(device: &Device, image: &Image, home: Option<Home>) -> Result<Self> {
        let driver = device.driver().clone();
        let handle = driver.load_module(image)?;
        let mut code = Code {
            driver,
            handle,
            selection: image.selection,
            stack_limit: None,
            agreed: Mutex::default(),
        };
        // SAFETY: the module is loaded.
        let variable = unsafe { code.driver.find_variable(handle, BINDING_SYMBOL) }?;

        let mut stamp = Stamp::zeroed();
        // SAFETY: in every version, the binding starts with a stamp.
        unsafe {
            device
                .side_queue()
                .copy(&raw mut stamp as u64, variable, size_of::<Stamp>())
        }?;
        let version = |stamp: Stamp| [stamp.layout, stamp.runtime];
        if version(stamp) != version(Stamp::OWN) {
            return Err(Error::VersionMismatch {
                image: version(stamp),
                host: version(Stamp::OWN),
            });
        }

        if device.backend() != Backend::Cpu {
            // SAFETY: the module is loaded, and of a version that has this variable.
            code.stack_limit = Some(unsafe {
                StackLimit::follow(device, code.driver.find_variable(handle, STACK_SYMBOL)?)?
            });
        }

        let home = home.map(Arc::new);
        let monitor = Arc::new(Monitor::new(device, home.as_ref())?);
        let mut binding = Binding {
            stamp,
            mailbox: monitor.mailbox.address(),
            doorbell: monitor.mailbox.doorbell_address(),
            ..Binding::UNBOUND
        };
        if let Some(home) = &home {
            (binding.has_heap, binding.heap) = (1, MaybeUninit::new(home.heap.handle()));
            if let Some(checks) = &home.checks {
                if stamp.is_checked == 0 {
                    return Err(Error::UncheckedImage);
                }
                binding.ledger = checks.ledger.address();
            }
        }
        // SAFETY: the versions agree, so the variable is a `Binding`, and no kernel has run.
        unsafe {
            device
                .side_queue()
                .copy(variable, &raw const binding as u64, size_of::<Binding>())
        }?;
        Ok(Self(Arc::new(Loaded {
            device: device.clone(),
            code: Arc::new(code),
            monitor,
            home,
        })))
    }

    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Hands what its kernels print to `receiver`, in place of standard output. That is called
    /// during a synchronisation.
    pub fn on_output(&self, receiver: impl Fn(&str) + Send + Sync + 'static) {
        *self.0.monitor.receiver.lock() = Arc::new(receiver);
    }

    /// Waits for the device, then passes on this module's output and reports its failures.
    ///
    /// Any synchronisation does that for the launches that this crate makes. This is for kernels
    /// that were launched through their [raw handles](crate::Kernel::as_raw).
    pub fn collect_reports(&self) -> Result<()> {
        let device = self.device();
        device.finish()?;
        device.explain(self.0.monitor.collect(device.reports()))?;
        device.collect_reports()
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // Waiting for the whole device would invalidate any capture on it.
        let busy = self.monitor.busy_queues();
        if busy.iter().any(|queue| queue.is_capturing()) {
            return postpone(self.clone());
        }
        let _relaxed = self.device.driver().relax_capture();
        if busy.iter().all(|queue| queue.synchronize().is_ok()) {
            // While the heap can still be described. A failure is kept for its next synchronisation.
            let _ = self.monitor.collect(self.device.reports());
        }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        self.stack_limit = None;
        let _relaxed = self.driver.relax_capture();
        // SAFETY: the module has waited for its kernels, and is not used again.
        let _ = unsafe { self.driver.unload_module(self.handle) };
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "module on {:?}", self.device())
    }
}
