//! Order between streams, events and graphs.

use anyhow::{Context, Result, ensure};
use slabheap::{Device, Error, Space};

use super::Case;
use super::fixture::{Kernels, ensure_written, reopened};

pub const CASES: &[Case] = cases![
    a_dropped_buffer_outlives_a_queued_read,
    a_write_waits_for_readers_on_other_streams,
    a_kernel_waits_for_a_writer_on_another_stream,
    readers_do_not_wait_for_each_other,
    work_outlives_its_stream,
    events_order_and_time_streams,
    a_graph_replays_and_keeps_its_buffers,
    a_graph_refuses_what_it_cannot_replay,
];

const LEN: usize = 4096;

fn a_dropped_buffer_outlives_a_queued_read(device: &Device) -> Result<()> {
    let (kernels, stream) = (Kernels::load(device)?, device.stream()?);
    for space in Space::ALL {
        let source = device.buffer_from(space, &[7u32; LEN])?;
        let mut target = device.buffer(Space::Device, LEN)?;
        kernels.stall(&stream)?;
        target.copy_from_on(&stream, &source)?;
        drop(source);
        let _zeros_in_its_place = device.buffer::<u32>(space, LEN)?;
        ensure!(
            target.to_vec()? == [7; LEN],
            "{space} memory was freed under the copy"
        );
    }
    Ok(())
}

fn a_write_waits_for_readers_on_other_streams(device: &Device) -> Result<()> {
    let kernels = Kernels::load(device)?;
    let mut source = device.buffer_from(Space::Device, &[1u32; LEN])?;
    // More readers than a buffer lists before it looks for idle ones to forget.
    let mut readers = (0..6)
        .map(|_| Ok((device.stream()?, device.buffer(Space::Device, LEN)?)))
        .collect::<Result<Vec<_>>>()?;
    for (stream, copy) in &mut readers {
        kernels.stall(stream)?;
        copy.copy_from_on(stream, &source)?;
    }
    source.fill(2)?;
    for (_, copy) in &readers {
        ensure!(copy.to_vec()? == [1; LEN], "the write overtook a read");
    }
    Ok(())
}

fn a_kernel_waits_for_a_writer_on_another_stream(device: &Device) -> Result<()> {
    let (kernels, first, second) = (Kernels::load(device)?, device.stream()?, device.stream()?);
    let mut words = device.buffer(Space::Device, LEN)?;
    kernels.stall(&first)?;
    words.fill_on(&first, 1)?;
    kernels.write(&second, &mut words, 2)?;
    device.synchronize()?;
    ensure_written(&words.to_vec()?, 2)
}

fn readers_do_not_wait_for_each_other(device: &Device) -> Result<()> {
    let (kernels, slow, quick) = (Kernels::load(device)?, device.stream()?, device.stream()?);
    let source = device.buffer::<u32>(Space::Device, LEN)?;
    let (mut late, mut early) = (
        device.buffer(Space::Device, LEN)?,
        device.buffer(Space::Pinned, LEN)?,
    );
    kernels.stall(&slow)?;
    late.copy_from_on(&slow, &source)?;
    early.copy_from_on(&quick, &source)?;
    quick.synchronize()?;
    ensure!(!slow.is_idle()?, "the quick stream waited for the slow one");
    Ok(())
}

fn work_outlives_its_stream(device: &Device) -> Result<()> {
    let kernels = Kernels::load(device)?;
    let stream = device.stream()?;
    kernels.stall(&stream)?;
    let mut words = stream.buffer::<u32>(3)?;
    words.fill_on(&stream, 4)?;
    drop(stream);
    ensure_eq!(words.to_vec()?, [4; 3]);
    Ok(())
}

fn events_order_and_time_streams(device: &Device) -> Result<()> {
    let (kernels, first, second) = (Kernels::load(device)?, device.stream()?, device.stream()?);
    let (start, end) = (device.event()?, device.event()?);
    ensure_refused!(end.elapsed_since(&start), Error::EventNotRecorded);

    let mut words = device.buffer::<u32>(Space::Device, LEN)?;
    first.record(&start)?;
    kernels.stall(&first)?;
    words.fill_on(&first, 1)?;
    first.record(&end)?;
    second.wait(&end)?;
    second.synchronize()?;
    ensure!(
        first.is_idle()?,
        "the second stream did not wait for the first"
    );
    ensure!(
        !end.elapsed_since(&start)?.is_zero(),
        "the work took no time"
    );
    ensure!(start.elapsed_since(&end)?.is_zero(), "time ran backwards");
    Ok(())
}

fn a_graph_replays_and_keeps_its_buffers(device: &Device) -> Result<()> {
    let device = reopened(device)?;
    let (kernels, stream, other) = (Kernels::load(&device)?, device.stream()?, device.stream()?);
    let (mut scratch, mut result) = (
        device.buffer(Space::Device, LEN)?,
        device.buffer(Space::Pinned, LEN)?,
    );
    let graph = stream.capture(|stream| {
        scratch.fill_on(stream, 1)?;
        kernels.write(stream, &mut scratch, 5)?;
        result.copy_from_on(stream, &scratch)
    })?;
    drop((scratch, kernels));
    ensure!(result.to_vec()? == [0; LEN], "capturing ran the work");

    for (replay, stream) in [&stream, &other, &stream].into_iter().enumerate() {
        result.fill_on(&other, 9)?;
        // SAFETY: the kernel writes only the buffer that the graph keeps, and nothing is borrowed.
        unsafe { graph.launch(stream) }?;
        ensure_written(result.as_slice()?, 5).with_context(|| format!("replay {replay}"))?;
    }
    ensure_eq!(device.usage(Space::Device).bytes, LEN * size_of::<u32>());
    drop(graph);
    ensure_eq!(device.usage(Space::Device).bytes, 0);
    Ok(())
}

fn a_graph_refuses_what_it_cannot_replay(device: &Device) -> Result<()> {
    let (stream, event) = (device.stream()?, device.event()?);
    let mut pageable = device.buffer::<u8>(Space::Pageable, 1)?;
    ensure_refused!(
        stream.capture(|stream| stream.synchronize()),
        Error::NotCapturable(_)
    );
    ensure_refused!(
        stream.capture(|stream| stream.record(&event)),
        Error::NotCapturable(_)
    );
    ensure_refused!(
        stream.capture(|stream| stream.buffer::<u8>(1).map(drop)),
        Error::NotCapturable(_)
    );
    ensure_refused!(
        stream.capture(|stream| pageable.fill_on(stream, 1)),
        Error::NotCapturable(_)
    );
    ensure_eq!(
        stream.buffer::<u8>(1)?.to_vec()?,
        [0],
        "the stream, afterwards"
    );
    Ok(())
}
