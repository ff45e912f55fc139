//! What the host sees of collections, output, panics and the checked heap.

mod bad_frees;
mod bugs;
mod checked;
mod delivery;
mod exclusive;
mod math;
mod modules;
mod owned;
mod panics;
mod parameters;
mod persistent;
mod safe;
mod stack;

use std::sync::{Arc, Mutex, Once, PoisonError, RwLock};

use slabheap::{
    Args, Device, Grid, Image, Kernel, Module, Params, Result, SafeArgs, Scheduling, Signature,
    Simulation, Stream, WarpWidth,
};

/// On a GPU all tests share a context, in which loading and freeing wait for every kernel.
static CONTEXT: RwLock<()> = RwLock::new(());

/// Runs `test` on the chosen device, and on a model of an AMD GPU.
fn on_each_device(test: impl Fn(&Device, &Image) -> Result<()>) {
    let _shared = CONTEXT.read().unwrap_or_else(PoisonError::into_inner);
    try_each_device(test);
}

/// As [`on_each_device`], while no other test runs.
fn alone_on_each_device(test: impl Fn(&Device, &Image) -> Result<()>) {
    let _alone = CONTEXT.write().unwrap_or_else(PoisonError::into_inner);
    try_each_device(test);
}

fn try_each_device(test: impl Fn(&Device, &Image) -> Result<()>) {
    let wide = Device::simulated(Simulation {
        warp_width: WarpWidth::Lanes64,
        scheduling: Scheduling::Lockstep,
        ..Simulation::default()
    });
    for device in [slabheap_test::device(), wide] {
        let image = slabheap_test::image(slabheap_test::kernels!(), &device);
        // The driver caches what it compiles, so the other tests had better wait for the first.
        static FIRST_LOAD: Once = Once::new();
        FIRST_LOAD.call_once(|| drop(device.load(&image)));
        if let Err(error) = test(&device, &image) {
            panic!("on {device:?}: {error}");
        }
    }
}

/// The same device, with failures of its own.
fn reopened(device: &Device) -> Result<Device> {
    Device::open(device.backend(), device.index())
}

/// Queues one thread of a kernel.
fn start<P: Params>(kernel: &Kernel<P>, stream: &Stream, args: impl Args<P>) -> Result<()> {
    // SAFETY: each test passes what its kernel asks for.
    unsafe { kernel.launch(stream, Grid::new(1, 1), args) }
}

/// Launches a kernel and waits for it.
fn run<P: Params>(
    module: &Module,
    kernel: Signature<P>,
    (blocks, threads): (u32, u32),
    args: impl Args<P>,
) -> Result<()> {
    let (stream, grid) = (module.device().default_stream(), Grid::new(blocks, threads));
    // SAFETY: each test passes what its kernel asks for.
    unsafe { module.kernel(kernel)?.launch(&stream, grid, args) }?;
    stream.synchronize()
}

/// As [`run`], by a safe launch.
fn run_safely<P: Params>(
    module: &Module,
    kernel: Signature<P>,
    grid: Grid,
    args: impl SafeArgs<P>,
) -> Result<()> {
    let stream = module.device().default_stream();
    stream.launch(&module.kernel(kernel)?, grid, args)?;
    stream.synchronize()
}

/// Redirects the module's output, and gives a function that takes what has arrived.
fn listen(module: &Module) -> impl Fn() -> String + use<> {
    let heard = Arc::new(Mutex::new(String::new()));
    let ear = heard.clone();
    module.on_output(move |text| ear.lock().unwrap().push_str(text));
    move || std::mem::take(&mut heard.lock().unwrap())
}
