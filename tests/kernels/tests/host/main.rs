//! What the host sees of collections, output, panics and the checked heap.

mod checked;
mod modules;
mod panics;

use std::sync::{Arc, Mutex, Once};

use slabheap::{
    Args, Device, Grid, Image, Module, Params, Result, Scheduling, Signature, Simulation, WarpWidth,
};

/// Runs `test` on the chosen device, and on a model of an AMD GPU.
fn on_each_device(test: impl Fn(&Device, &Image) -> Result<()>) {
    let wide = Device::simulated(Simulation {
        warp_width: WarpWidth::Lanes64,
        scheduling: Scheduling::Lockstep,
        ..Simulation::default()
    });
    for device in [slabheap_test::device(), wide] {
        let image = slabheap_test::image(env!("CARGO_MANIFEST_DIR"), &device);
        // The driver caches what it compiles, so the other tests had better wait for the first.
        static FIRST_LOAD: Once = Once::new();
        FIRST_LOAD.call_once(|| drop(device.load(&image)));
        if let Err(error) = test(&device, &image) {
            panic!("on {device:?}: {error}");
        }
    }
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

/// Redirects the module's output, and gives a function that takes what has arrived.
fn listen(module: &Module) -> impl Fn() -> String + use<> {
    let heard = Arc::new(Mutex::new(String::new()));
    let ear = heard.clone();
    module.on_output(move |text| ear.lock().unwrap().push_str(text));
    move || std::mem::take(&mut heard.lock().unwrap())
}
