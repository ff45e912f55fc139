//! Dropping things while another library captures a graph. The driver's own calls play that library.

use std::ffi::c_int;
use std::thread;

use anyhow::{Context, Result};
use slabheap::raw::{Gpu, Handle};
use slabheap::{Device, Heap, Space, Stream};

use super::fixture::{Kernels, reopened};
use super::{Case, KERNELS, skip};

pub const CASES: &[Case] = cases![
    drops_free_all_and_spare_a_capture,
    what_a_captured_stream_was_using_is_freed_after_the_capture,
];

const GLOBAL: c_int = 0;
const THREAD_LOCAL: c_int = 1;

macro_rules! raw {
    ($gpu:expr, $name:ident($($argument:expr),*)) => {
        $gpu.api.check($gpu.api.$name.name, ($gpu.api.$name.function)($($argument),*))
    };
}

/// Calls `meanwhile` during a capture of `stream`, and checks that the graph works.
fn capturing(gpu: Gpu, stream: &Stream, mode: c_int, meanwhile: impl FnOnce()) -> Result<()> {
    let word = stream.device().buffer::<u32>(Space::Device, 1)?;
    let (handle, mut own_mode) = (stream.as_raw(), GLOBAL);
    let [mut previous, mut graph, mut executable] = [Handle::default(); 3];
    // SAFETY: the outputs are locals, the word outlives the graph, and each handle is destroyed once.
    unsafe {
        raw!(gpu, context_current(&mut previous))?;
        raw!(gpu, context_set_current(gpu.context))?;
        raw!(gpu, stream_begin_capture(handle, mode))?;
        let filled = raw!(gpu, fill_words(word.address(), 7, 1, handle));
        meanwhile();
        raw!(gpu, stream_end_capture(handle, &mut graph)).and(filled)?;
        raw!(gpu, graph_instantiate(&mut executable, graph, 0))?;
        raw!(gpu, graph_launch(executable, handle))?;
        raw!(gpu, stream_synchronize(handle))?;
        raw!(gpu, graph_exec_destroy(executable))?;
        raw!(gpu, graph_destroy(graph))?;
        raw!(gpu, exchange_capture_mode(&mut own_mode))?;
        raw!(gpu, context_set_current(previous))?;
    }
    ensure_eq!((word.to_vec()?, own_mode), (vec![7], GLOBAL));
    Ok(())
}

type Things = Vec<(String, Box<dyn Send>)>;

/// One of all that can be dropped, where possible with work on `stream` that nothing has waited for.
fn things(device: &Device, stream: &Stream) -> Result<Things> {
    let mut things = Things::new();
    let mut add = |name: &str, thing: Box<dyn Send>| things.push((name.into(), thing));
    let (kernels, heap) = (Kernels::load(device)?, device.heap(1 << 20)?);
    add("a bound module", Box::new(heap.load(&KERNELS)?));
    add("an arena", Box::new(device.arena(64)?));
    add("a checked heap", Box::new(device.checked_heap(1 << 20)?));
    add(
        "a managed heap",
        Box::new(Heap::over(device.buffer(Space::Managed, 1 << 20)?)?),
    );
    add("an event", Box::new(device.event()?));
    let mut words = stream.buffer::<u32>(64)?;
    let graph = stream.capture(|stream| kernels.write(stream, &mut words, 1))?;
    let buffers = Space::ALL.map(|space| device.buffer::<u32>(space, 64));

    kernels.stall(stream)?;
    heap.lend(stream, drop)?;
    add("a heap", Box::new(heap));
    for buffer in buffers {
        let mut buffer = buffer?;
        buffer.fill_on(stream, 1)?;
        add(&format!("{buffer:?}"), Box::new(buffer));
    }
    // SAFETY: the kernel writes only the buffer that the graph keeps, and nothing is borrowed.
    unsafe { graph.launch(stream) }?;
    add("a graph", Box::new(graph));
    add("a module", Box::new(kernels));
    add("a buffer in stream order", Box::new(words));
    Ok(things)
}

fn bytes_in_use(device: &Device) -> [usize; 6] {
    Space::ALL.map(|space| device.usage(space).bytes)
}

fn drops_free_all_and_spare_a_capture(device: &Device) -> Result<()> {
    let Some(gpu) = device.as_raw() else {
        return skip("needs a GPU");
    };
    let theirs = device.stream()?;
    for (mode, is_elsewhere) in [
        (GLOBAL, false),
        (GLOBAL, true),
        (THREAD_LOCAL, false),
        (THREAD_LOCAL, true),
    ] {
        let drop_meanwhile = |name: &str, thing: Box<dyn Send>| {
            let outcome = capturing(gpu, &theirs, mode, || match is_elsewhere {
                true => thread::spawn(|| drop(thing)).join().unwrap(),
                false => drop(thing),
            });
            outcome.with_context(|| format!("{name}, mode {mode}, another thread: {is_elsewhere}"))
        };
        let ours = reopened(device)?;
        let stream = ours.stream()?;
        for (name, thing) in things(&ours, &stream)? {
            drop_meanwhile(&name, thing)?;
        }
        ensure_eq!(bytes_in_use(&ours), [0; 6]);
        drop_meanwhile("a stream", Box::new(stream))?;
        drop_meanwhile("a device and its pools", Box::new(ours))?;
    }
    Ok(())
}

fn what_a_captured_stream_was_using_is_freed_after_the_capture(device: &Device) -> Result<()> {
    let Some(gpu) = device.as_raw() else {
        return skip("needs a GPU");
    };
    let (theirs, ours) = (device.stream()?, reopened(device)?);
    // SAFETY: `theirs` outlives all that uses it.
    let borrowed = unsafe { ours.stream_from_raw(theirs.as_raw(), ()) };
    for stream in [borrowed, ours.stream()?] {
        let things = things(&ours, &stream)?;
        capturing(gpu, &stream, GLOBAL, || drop(things))?;
        ensure_eq!(bytes_in_use(&ours), [0; 6]);
    }
    Ok(())
}
