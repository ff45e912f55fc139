//! Runs cases on both sides, and describes the differences.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use slabheap::{Backend, Device, Error, Grid, Kernel, Space};
use slabheap_conformance::{BLOCK_SIZE, Case, Group, Operands, Params, Trace, Word};
use slabheap_test::Kernels;

use crate::inputs::{self, Effort};
use crate::{setting, words};

/// Runs every case, also after one has failed, for as long as the device works.
pub fn group(kernels: Kernels, group: &Group) -> Result<()> {
    let device = slabheap_test::device();
    let image = slabheap_test::image_of(kernels, &device, &[group.kernel.name()]);
    let heap = device.heap(64 << 20)?;
    let kernel = heap.load(&image)?.kernel(group.kernel)?;
    // The other back ends may be simulated, or interpreted.
    let (samples, blocks) = match device.backend() {
        Backend::Cuda => (4096, 64),
        _ => (256, 4),
    };
    let effort = Effort {
        samples: setting("SLABHEAP_SAMPLES", samples)?,
        blocks,
    };
    let (seed, wanted) = (
        setting("SLABHEAP_SEED", 0)?,
        setting("SLABHEAP_CASE", String::new())?,
    );

    let (mut passed, mut failures) = (0, String::new());
    for (section, cases) in group.cases.iter().enumerate() {
        for (number, case) in cases.iter().enumerate() {
            let name = name(case);
            if !name.contains(&wanted) {
                continue;
            }
            let launches = inputs::launches(case, effort, &mut Rng::with_seed(seed));
            let outcome = launches.iter().try_fold(0, |compared, inputs| {
                anyhow::Ok(compared + launch(&device, &kernel, (section, number), case, inputs)?)
            });
            match outcome {
                Ok(0) => writeln!(failures, "{name}\n    recorded nothing")?,
                Ok(_) => passed += 1,
                Err(error) => {
                    writeln!(failures, "{name}\n    {error}")?;
                    if let Some(Error::ContextLost { .. }) = error.downcast_ref() {
                        bail!("{failures}The cases after this one were not run.");
                    }
                }
            }
        }
    }
    ensure!(failures.is_empty(), "on {device:?}\n{failures}");
    ensure!(
        passed > 0,
        "no case of this group has `{wanted}` in its name"
    );
    Ok(())
}

/// Such as `|a: u8, b: u8| a.min(b)`.
fn name(case: &Case) -> String {
    let operands = case.operands.iter();
    let operands = operands.map(|&(name, kind)| format!("{name}: {}", words::type_name(kind)));
    // `stringify!` breaks long lines.
    let body = Vec::from_iter(case.name.split_whitespace()).join(" ");
    format!("|{}| {}", Vec::from_iter(operands).join(", "), body)
}

/// Runs a thread for each of `inputs`, and says how many words agreed.
fn launch(
    device: &Device,
    kernel: &Kernel<Params>,
    (section, number): (usize, usize),
    case: &Case,
    inputs: &[Operands],
) -> Result<usize> {
    let on_host = |operands| {
        let mut trace = Trace::default();
        (case.run)(operands, &mut trace);
        trace.words
    };
    let expected: Vec<_> = inputs.iter().map(on_host).collect();

    // A trace has its length, its words, and a place for any more.
    let stride = expected.iter().map(Vec::len).max().unwrap_or(0) + 2;
    let operands = device.buffer_from(Space::Device, inputs)?;
    // No trace has this length, so a thread that never ends its case is noticed.
    let mut traces = device.buffer_from(Space::Device, &vec![u128::MAX; stride * inputs.len()])?;
    let grid = Grid::new((inputs.len() as u32).div_ceil(BLOCK_SIZE), BLOCK_SIZE);
    let arguments = (section, number, &operands, &mut traces, stride);
    // SAFETY: there are `stride` words for each input.
    unsafe { kernel.launch(&device.default_stream(), grid, arguments) }?;
    let traces = traces.to_vec()?;

    let threads = inputs.iter().zip(&expected).zip(traces.chunks(stride));
    let mut differences = threads
        .filter_map(|((operands, host), device)| Some((operands, difference(host, device)?)));
    let Some((operands, first)) = differences.next() else {
        return Ok(expected.iter().map(Vec::len).sum());
    };
    let operands = case.operands.iter().zip(operands);
    let operands =
        operands.map(|(&(name, kind), &bits)| format!("{name} = {}", words::show(kind, bits)));
    bail!(
        "differs for {} of {} inputs, such as {}\n    {first}",
        1 + differences.count(),
        inputs.len(),
        Vec::from_iter(operands).join(", "),
    )
}

/// The first place where a thread's trace departs from the host's.
fn difference(host: &[Word], device: &[u128]) -> Option<String> {
    let (len, device) = (device[0], &device[1..]);
    if len == u128::MAX {
        return Some("the thread did not finish".into());
    }
    let mut pairs = host.iter().zip(device).take(len as usize);
    match pairs.find(|&(host, &device)| !words::agree(host.kind, host.bits, device)) {
        Some((host, &device)) => Some(format!(
            "word {} of {}: the host has {}, and the device {}",
            host.part,
            host.label,
            words::show(host.kind, host.bits),
            words::show(host.kind, device),
        )),
        None => (len != host.len() as u128).then(|| {
            format!(
                "the host recorded {} words, and the device {len}",
                host.len()
            )
        }),
    }
}
