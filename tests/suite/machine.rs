//! Thread ids, warp operations and barriers, what the allocator assumes of the hardware, and what
//! the CPU back end adds.

use anyhow::{Context, Result, ensure};
use slabheap::{Backend, Device, Error, Fault, Grid, Scheduling, Simulation, Space};
use slabheap_cli::trial;
use slabheap_device::Dim3;
use slabheap_kernels::probe::division::{DIVIDENDS, check_division};
use slabheap_kernels::probe::machine::{
    Sighting, count_calls, look_around, panic_in, wait_crosswise, wait_for,
};

use self::trial::{Route, Trial};
use crate::{Case, KERNELS, skip};

pub const CASES: &[Case] = cases![
    threads_see_their_ids_warps_and_barriers,
    fast_division_is_exact,
    blocks_pass_cleanly_between_multiprocessors,
    a_seed_chooses_the_interleaving,
    a_wait_inside_a_warp_is_a_deadlock_only_in_lockstep,
    deadlocks_and_panics_are_reported,
    each_load_has_its_own_statics,
];

fn sightings(device: &Device, grid: Dim3, block: Dim3) -> Result<Vec<Sighting>> {
    let mut sightings = device.buffer(Space::Device, (grid.volume() * block.volume()) as usize)?;
    let mut counters = device.buffer::<u64>(Space::Device, grid.volume() as usize + 1)?;
    let kernel = device.load(&KERNELS)?.kernel(look_around)?;
    // SAFETY: both buffers are as long as the kernel asks.
    unsafe {
        kernel.launch(
            &device.default_stream(),
            Grid::new(grid, block),
            (&mut sightings, &mut counters),
        )
    }?;
    Ok(sightings.to_vec()?)
}

/// Another simulated device with this one's warp width; `None` for a GPU.
pub fn simulation_like(device: &Device) -> Option<Simulation> {
    use slabheap::WarpWidth::{Lanes32, Lanes64};
    let warp_width = if device.warp_width() == 32 {
        Lanes32
    } else {
        Lanes64
    };
    (device.backend() == Backend::Cpu).then(|| Simulation {
        warp_width,
        ..Simulation::default()
    })
}

fn threads_see_their_ids_warps_and_barriers(device: &Device) -> Result<()> {
    let width = u64::from(device.warp_width());
    for (grid, block) in [
        ((3, 1, 1), (100, 1, 1)),
        ((2, 3, 1), (16, 9, 1)),
        ((2, 2, 3), (3, 5, 7)),
    ] {
        let (grid, block): (Dim3, Dim3) = (grid.into(), block.into());
        let flat = |at: Dim3, extent: Dim3| u64::from((at.z * extent.y + at.y) * extent.x + at.x);
        for (index, seen) in (0..).zip(sightings(device, grid, block)?) {
            let thread = index % block.volume();
            let lane = thread % width;
            let present = (block.volume() - (thread - lane)).min(width);
            let lanes = |wanted: &dyn Fn(u64) -> bool| {
                (0..present)
                    .filter(|&n| wanted(n))
                    .map(|n| 1 << n)
                    .sum::<u64>()
            };
            assert_eq!(
                (flat(seen.block, grid), flat(seen.thread, block)),
                (index / block.volume(), thread)
            );
            assert_eq!(
                (seen.odd, seen.peers),
                (lanes(&|n| n % 2 == 1), lanes(&|n| n % 3 == lane % 3))
            );
            assert_eq!((seen.leader, seen.arrived), (index - lane, block.volume()));
            assert_eq!(seen.active & (1 << lane | !lanes(&|_| true)), 1 << lane);
        }
    }
    Ok(())
}

fn fast_division_is_exact(device: &Device) -> Result<()> {
    // Only NVIDIA divides in floating point. The largest divisor that the allocator passes is the
    // granules of its largest class, 2^15, so this leaves it room.
    const LARGEST: u32 = 1 << 18;
    let (divisors, stride): (Vec<u32>, u32) = match device.backend() {
        Backend::Cuda => ((1..=LARGEST).collect(), 1),
        _ => ((1..100).chain([1 << 15, LARGEST]).collect(), 1009),
    };
    let len = divisors.len() as u32;
    let divisors = device.buffer_from(Space::Device, &divisors)?;
    let mut checked = device.buffer::<u64>(Space::Device, 1)?;
    let mut wrong = device.buffer::<u64>(Space::Device, 1)?;
    let kernel = device.load(&KERNELS)?.kernel(check_division)?;
    let arguments = (&divisors, len, stride, &mut checked, &mut wrong);
    let grid = Grid::covering(len.into(), 256);
    // SAFETY: the length is the divisors', and the other two are words.
    unsafe { kernel.launch(&device.default_stream(), grid, arguments) }?;

    let wrong = wrong.to_vec()?[0];
    ensure!(wrong == 0, "{} / {} is wrong", wrong as u32, wrong >> 32);
    let expected = u64::from(len) * u64::from(DIVIDENDS.div_ceil(stride));
    ensure_eq!(checked.to_vec()?, [expected]);
    Ok(())
}

fn blocks_pass_cleanly_between_multiprocessors(device: &Device) -> Result<()> {
    let module = device.load(&KERNELS)?;
    let launches = if device.backend() == Backend::Cpu {
        2
    } else {
        20
    };
    for route in Route::ALL {
        let mut trial = Trial::new(&module, route, 64, false)?;
        (0..launches).try_for_each(|_| trial.advance())?;
        trial.verdict().with_context(|| format!("{route:?}"))?;
    }
    Ok(())
}

fn a_seed_chooses_the_interleaving(device: &Device) -> Result<()> {
    let Some(simulation) = simulation_like(device) else {
        return skip("only the CPU back end has seeds");
    };
    let run = |seed| {
        sightings(
            &Device::simulated(Simulation {
                seed,
                ..simulation.clone()
            }),
            32.into(),
            128.into(),
        )
    };
    let seen = run(1)?;
    assert_eq!(seen, run(1)?);
    assert_ne!(seen, run(2)?);
    let together = |seen: &Sighting| seen.active.count_ones() == device.warp_width();
    ensure!(
        seen.iter().any(together) && !seen.iter().all(together),
        "lanes always or never diverge"
    );
    let starts = |block: usize| seen[block * 128..][..128].iter().map(|seen| seen.order);
    ensure!(
        (1..32).any(|block| starts(block).min() < starts(block - 1).max()),
        "blocks run one by one"
    );
    Ok(())
}

fn wait(device: &Device, setter: u64) -> slabheap::Result<()> {
    let mut flag = device.buffer::<u64>(Space::Device, 1)?;
    let kernel = device.load(&KERNELS)?.kernel(wait_for)?;
    // SAFETY: the flag is a word.
    unsafe {
        kernel.launch(
            &device.default_stream(),
            Grid::new(1, 128),
            (&mut flag, setter),
        )
    }?;
    device.synchronize()
}

fn is_deadlock(outcome: slabheap::Result<()>) -> bool {
    matches!(outcome, Err(Error::Simulation(Fault::Deadlock { .. })))
}

fn a_wait_inside_a_warp_is_a_deadlock_only_in_lockstep(device: &Device) -> Result<()> {
    let Some(simulation) = simulation_like(device) else {
        return skip("it would hang a GPU");
    };
    let with = |scheduling| {
        Device::simulated(Simulation {
            scheduling,
            ..simulation.clone()
        })
    };
    wait(&with(Scheduling::Independent), 1)?;
    wait(&with(Scheduling::Lockstep), 127)?;
    assert!(is_deadlock(wait(&with(Scheduling::Lockstep), 1)));
    Ok(())
}

fn deadlocks_and_panics_are_reported(device: &Device) -> Result<()> {
    if device.backend() != Backend::Cpu {
        return skip("it would hang a GPU");
    }
    assert!(is_deadlock(wait(device, u64::MAX)));
    let (module, stream) = (device.load(&KERNELS)?, device.default_stream());
    // SAFETY: the CPU back end catches both.
    let (stuck, panicked) = unsafe {
        let stuck = module
            .kernel(wait_crosswise)?
            .launch(&stream, Grid::new(1, 8), ())
            .and_then(|()| stream.synchronize());
        (
            stuck,
            module
                .kernel(panic_in)?
                .launch(&stream, Grid::new(4, 50), (107,))
                .and_then(|()| stream.synchronize()),
        )
    };
    assert!(is_deadlock(stuck));
    let message = panicked.unwrap_err().to_string();
    ensure!(
        ["thread 7 of block 2", "as planned", "seed"]
            .iter()
            .all(|part| message.contains(part)),
        message
    );
    wait(device, 127)?;
    Ok(())
}

fn each_load_has_its_own_statics(device: &Device) -> Result<()> {
    let mut count = device.buffer::<u32>(Space::Device, 1)?;
    let mut call = |module: &slabheap::Module| -> Result<u32> {
        let kernel = module.kernel(count_calls)?;
        // SAFETY: the count is a word.
        unsafe { kernel.launch(&device.default_stream(), Grid::new(1, 1), (&mut count,)) }?;
        Ok(count.to_vec()?[0])
    };
    let (first, second) = (device.load(&KERNELS)?, device.load(&KERNELS)?);
    ensure_eq!([call(&first)?, call(&first)?, call(&second)?], [1, 2, 1]);
    drop(first);
    ensure_eq!([call(&device.load(&KERNELS)?)?, call(&second)?], [1, 2]);
    Ok(())
}
