//! Devices, modules and launches: what they refuse, and what they leave alone.

use std::{mem, thread};

use anyhow::{Result, ensure};
use slabheap::raw::Handle;
use slabheap::{
    Advice, Arena, Backend, Capabilities, Device, Error, Grid, Heap, Image, Location, Pool,
    PoolUsage, Signature, Simulation, Space,
};
use slabheap_device::write::Pattern;

use super::fixture::{Kernels, all_devices, ensure_written, need_managed_memory};
use super::probe::{MIB, Probe, malloc};
use super::{Case, KERNELS, skip};

pub const CASES: &[Case] = cases![
    bad_grids_are_refused,
    a_grid_without_blocks_launches_nothing,
    bad_images_and_names_are_refused,
    kernels_refuse_memory_out_of_reach,
    copies_cross_devices_and_kernels_do_not,
    a_managed_heap_or_arena_serves_one_device,
    back_ends_do_not_mix,
    any_thread_works_and_keeps_its_context,
    missing_features_fall_back_or_say_so,
];

fn bad_grids_are_refused(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    let mut word = device.buffer(Space::Device, 1)?;
    // SAFETY: the kernel writes the one word, on any grid.
    let mut launch = |grid| unsafe {
        kernels
            .fill
            .launch(&stream, grid, (&mut word, 1, Pattern::value(3)))
    };
    for grid in [
        Grid::covering(0, 0),
        Grid::covering(0, 1025),
        Grid::new(1, (1, 0)),
        Grid::new(1, 1025),
        Grid::new(1, (32, 33)),
        Grid::new(1, (1, 1, 65)),
        Grid::new(1, (u32::MAX, u32::MAX, u32::MAX)),
        Grid::new((1, 65_536), 1),
        Grid::covering(u64::MAX, 256),
        Grid::covering(1, 0),
    ] {
        ensure_refused!(
            launch(grid),
            Error::BadGrid {
                kernel: "write_fill",
                ..
            }
        );
    }
    launch(Grid::new((2, 2, 2), (2, 2, 64)))?;
    ensure_eq!(word.to_vec()?, [3]);
    Ok(())
}

fn a_grid_without_blocks_launches_nothing(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    let mut word = device.buffer(Space::Device, 1)?;
    for grid in [Grid::covering(0, 256), Grid::new((4, 0), 32)] {
        // SAFETY: the kernel writes at most the one word.
        let mut launch = |stream: &_| unsafe {
            (kernels.fill).launch(stream, grid, (&mut word, 1, Pattern::value(3)))
        };
        launch(&stream)?;
        let graph = stream.capture(launch)?;
        // SAFETY: as above, and nothing else uses the word.
        unsafe { graph.launch(&stream) }?;
        ensure_eq!(word.to_vec()?, [0]);
    }
    Ok(())
}

fn bad_images_and_names_are_refused(device: &Device) -> Result<()> {
    let module = device.load(&KERNELS)?;
    ensure_refused!(
        module.kernel(Signature::<()>::new("absent")),
        Error::NoSuchKernel("absent")
    );

    let ptx = Some(".version 7.0\n.target sm_70\n.address_size 64\nnonsense;\n");
    // SAFETY: no back end loads any of these.
    let (damaged, empty) = unsafe {
        (
            Image::new(ptx, &[], b"nonsense"),
            Image::new(None, &[], &[]),
        )
    };
    if device.backend() == Backend::Cpu {
        ensure_refused!(device.load(&damaged), Error::Simulation(_));
    } else {
        match device.backend() {
            Backend::Hip => ensure_refused!(device.load(&damaged), Error::NoCodeFor(_)),
            _ => {
                ensure_refused!(device.load(&damaged), Error::Compile { ref log, .. } if log.contains("line 4"))
            }
        }
        ensure_refused!(device.load(&empty), Error::NoGpuCode);
    }
    Ok(())
}

fn kernels_refuse_memory_out_of_reach(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    for space in Space::ALL {
        let mut words = device.buffer(space, 100)?;
        if space == Space::Pageable && !device.capabilities().pageable_access {
            ensure_refused!(
                kernels.write(&stream, &mut words, 1),
                Error::Unreachable { .. }
            );
        } else {
            kernels.write(&stream, &mut words, 1)?;
            ensure_written(&words.to_vec()?, 1)?;
        }
    }
    Ok(())
}

fn copies_cross_devices_and_kernels_do_not(device: &Device) -> Result<()> {
    let [first, second, ..] = &all_devices(device)?[..] else {
        return skip("needs a second GPU");
    };
    let (kernels, here, there) = (Kernels::load(first)?, first.stream()?, second.stream()?);
    let (mut near, mut far) = (
        first.buffer(Space::Device, 3)?,
        second.buffer(Space::Device, 3)?,
    );
    near.fill_on(&here, 8)?;
    far.copy_from_on(&there, &near)?;
    ensure_eq!(far.to_vec()?, [8; 3]);

    ensure_refused!(
        kernels.write(&here, &mut far, 1),
        Error::WrongDevice("buffer")
    );
    ensure_refused!(
        kernels.write(&there, &mut far, 1),
        Error::WrongDevice("kernel")
    );
    ensure_refused!(here.record(&second.event()?), Error::WrongDevice("event"));
    Ok(())
}

fn a_managed_heap_or_arena_serves_one_device(device: &Device) -> Result<()> {
    let [first, second, ..] = &all_devices(device)?[..] else {
        return skip("needs a second GPU");
    };
    need_managed_memory(device)?;
    let managed = |device: &Device| device.buffer(Space::Managed, MIB as usize);
    let mut probe = Probe::on(second, Heap::over(managed(second)?)?)?;
    probe.arena = Arena::over(managed(second)?)?;
    probe.expect_only(vec![probe.call(malloc(16))?])?;

    let refusal = |probe: &Probe| match probe.call(malloc(16)).map_err(anyhow::Error::downcast) {
        Err(Ok(Error::WrongDevice(object))) => Some(object),
        _ => None,
    };
    let own = mem::replace(&mut probe.heap, Heap::over(managed(first)?)?);
    ensure_eq!(refusal(&probe), Some("heap or arena"));
    (probe.heap, probe.arena) = (own, Arena::over(managed(first)?)?);
    ensure_eq!(refusal(&probe), Some("heap or arena"));
    Ok(())
}

fn back_ends_do_not_mix(device: &Device) -> Result<()> {
    if device.backend() == Backend::Cpu {
        return skip("needs a GPU");
    }
    let simulated = Device::simulated(Simulation::default());
    let (mut real, mut model) = (
        device.buffer::<u8>(Space::Device, 1)?,
        simulated.buffer(Space::Device, 1)?,
    );
    ensure_refused!(real.copy_from(&model), Error::WrongDevice("buffer"));
    ensure_refused!(model.copy_from(&real), Error::WrongDevice("buffer"));
    ensure_refused!(
        device.default_stream().wait(&simulated.event()?),
        Error::WrongDevice("event")
    );
    Ok(())
}

fn any_thread_works_and_keeps_its_context(device: &Device) -> Result<()> {
    let Some(gpu) = device.as_raw() else {
        return skip("needs a GPU");
    };
    let current = || {
        let mut context = Handle::default();
        // SAFETY: the output is a local.
        let status = unsafe { (gpu.api.context_current.function)(&mut context) };
        gpu.api.check("get", status).map(|()| context)
    };
    let work_in = |context: Handle| {
        // SAFETY: the context is alive, or null.
        gpu.api.check("set", unsafe {
            (gpu.api.context_set_current.function)(context)
        })?;
        // HIP takes null to mean device 0.
        let before = current()?;
        for other in all_devices(device)? {
            let mut words = other.stream()?.buffer(100)?;
            Kernels::load(&other)?.write(&other.default_stream(), &mut words, 1)?;
            ensure_written(&words.to_vec()?, 1)?;
            ensure!(
                device.properties_of(other.index())?.total_memory > 0,
                "{other:?} has no memory"
            );
        }
        ensure_eq!(current()?, before);
        Ok(())
    };
    [Handle::default(), gpu.context]
        .into_iter()
        .try_for_each(|context| {
            thread::scope(|scope| {
                scope
                    .spawn(move || work_in(context))
                    .join()
                    .expect("the thread panicked")
            })
        })
}

fn missing_features_fall_back_or_say_so(device: &Device) -> Result<()> {
    if device.backend() != Backend::Cpu {
        return skip("only the CPU back end can have features taken away");
    }
    let lacking = Capabilities {
        concurrent_managed_access: false,
        memory_pools: false,
        ..Capabilities::DISCRETE_GPU
    };
    let device = Device::simulated_with(Simulation::default(), lacking);
    let stream = device.stream()?;

    let plain = stream.buffer::<u8>(100)?;
    ensure_eq!(plain.to_vec()?, [0; 100]);
    ensure_eq!(
        device.pool_usage(Pool::Device)?,
        PoolUsage {
            used: 100,
            reserved: 100
        }
    );
    drop(plain);
    ensure_eq!(device.pool_usage(Pool::Device)?, PoolUsage::default());

    let managed = device.buffer::<u8>(Space::Managed, 100)?;
    let (range, gpu) = (managed.managed()?, Location::Device(0));
    range.advise(Advice::SetReadMostly)?;
    ensure_refused!(
        range.advise(Advice::SetPreferredLocation(gpu)),
        Error::Unsupported(_)
    );
    ensure_refused!(range.prefetch_on(&stream, gpu), Error::Unsupported(_));
    ensure_refused!(managed.as_slice(), Error::Unreachable { .. });

    let device = Device::simulated_with(
        Simulation::default(),
        Capabilities {
            managed_memory: false,
            ..lacking
        },
    );
    ensure_refused!(
        device.buffer::<u8>(Space::Managed, 1),
        Error::Unsupported(_)
    );
    Ok(())
}
