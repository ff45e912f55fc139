//! Times allocations, launches and copies on the host's clock.

use std::hint::black_box;
use std::ptr;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use slabheap::raw::{Gpu, Handle};
use slabheap::{Grid, Params, Space};
use slabheap_device::write::Pattern;
use slabheap_kernels::write;

use crate::bench::settings::Workload;
use crate::bench::timer::Rounds;
use crate::blocks::Rig;
use crate::report::{Report, rounded};

/// Calls in a batch: too few to fill a stream, so that the device's speed plays no part.
const SMALL_CALLS: u32 = 256;
/// Batches are short, so each round has many.
const BATCHES_A_ROUND: u32 = 16;

#[derive(Serialize)]
struct Row {
    workload: Workload,
    operation: &'static str,
    size: Option<usize>,
    /// On a thread with no current context, so ours is set and unset round the call.
    slabheap_us: Option<f64>,
    /// On a thread where the device's context is already current, as it is for the driver's call.
    in_context_us: Option<f64>,
    driver_us: Option<f64>,
    /// `slabheap_us` over `driver_us`.
    ratio: Option<f64>,
}

/// Makes one call of the driver itself. The caller vouches for the arguments.
macro_rules! raw {
    ($gpu:expr, $name:ident($($argument:expr),*)) => {
        $gpu.api.check($gpu.api.$name.name, ($gpu.api.$name.function)($($argument),*))
    };
}

struct Race<'a> {
    rig: &'a Rig,
    gpu: Option<Gpu>,
    rounds: u32,
    report: &'a mut Report,
}

pub fn run(rig: &Rig, rounds: u32, report: &mut Report) -> Result<()> {
    let mut race = Race {
        rig,
        gpu: rig.device.as_raw(),
        rounds,
        report,
    };
    race.pooled_pinned()?;
    race.stream_ordered()?;
    race.launch()?;
    race.copies()
}

impl Race<'_> {
    fn pooled_pinned(&mut self) -> Result<()> {
        const BYTES: usize = 4 << 20;
        let take = |bytes| {
            self.rig
                .device
                .buffer_with_capacity::<u8>(Space::PooledPinned, bytes)
        };
        let ours = || take(BYTES).map(|buffer| drop(black_box(buffer)));
        let driver = |gpu: &Gpu| {
            let mut address = 0;
            // SAFETY: what is allocated is freed once.
            unsafe {
                raw!(gpu, allocate_pinned(&mut address, BYTES, 0))?;
                raw!(gpu, free_pinned(address))
            }
        };
        // The driver takes about a millisecond to pin this much.
        let calls = (SMALL_CALLS, 1);
        self.compare(
            "pooled pinned, take and return",
            Some(BYTES),
            calls,
            ours,
            driver,
        )?;

        // Every other one goes back, to leave the pool in holes.
        let all = (0..20_000)
            .map(|index| take(256 * (1 + index % 16)))
            .collect::<Result<Vec<_>, _>>()?;
        let _live: Vec<_> = all.into_iter().step_by(2).collect();
        self.compare(
            "pooled pinned, with 10,000 live",
            Some(BYTES),
            calls,
            ours,
            driver,
        )
    }

    fn stream_ordered(&mut self) -> Result<()> {
        const BYTES: usize = 1 << 20;
        if !self.rig.device.capabilities().memory_pools {
            return Ok(());
        }
        let stream = &self.rig.stream;
        let ours = || {
            stream
                .buffer_with_capacity::<u8>(BYTES)
                .map(|buffer| drop(black_box(buffer)))
        };
        let driver = |gpu: &Gpu| {
            let (mut address, pool) = (0, gpu.pool.unwrap_or_default());
            // SAFETY: the handles are alive, and what is allocated is freed once.
            unsafe {
                raw!(
                    gpu,
                    pool_allocate(&mut address, BYTES, pool, stream.as_raw())
                )?;
                raw!(gpu, pool_free(address, stream.as_raw()))
            }
        };
        self.compare(
            "stream-ordered, allocate and free",
            Some(BYTES),
            (SMALL_CALLS, SMALL_CALLS),
            ours,
            driver,
        )
    }

    fn launch(&mut self) -> Result<()> {
        let (kernel, stream) = (self.rig.kernel(write::write_fill)?, &self.rig.stream);
        let (mut word, pattern) = (
            self.rig.device.buffer::<u32>(Space::Device, 1)?,
            Pattern::value(1),
        );
        let params = (word.as_ptr().cast_mut(), 1u64, pattern);
        // SAFETY: the kernel writes the one word.
        let ours = || unsafe { kernel.launch(stream, Grid::new(1, 1), (&mut word, 1, pattern)) };
        let driver = |gpu: &Gpu| {
            let (kernel, stream, pointers) = (kernel.as_raw(), stream.as_raw(), params.pointers());
            // SAFETY: the same launch, on the same stream.
            unsafe {
                raw!(
                    gpu,
                    launch(
                        kernel,
                        1,
                        1,
                        1,
                        1,
                        1,
                        1,
                        0,
                        stream,
                        pointers.as_ref().as_ptr(),
                        ptr::null_mut()
                    )
                )
            }
        };
        self.compare("launch", None, (SMALL_CALLS, SMALL_CALLS), ours, driver)
    }

    fn copies(&mut self) -> Result<()> {
        const LARGE: usize = 16 << 20;
        let stream = &self.rig.stream;
        for (operation, from, to, bytes) in [
            (
                "queue a copy to the device",
                Space::Pinned,
                Space::Device,
                4096,
            ),
            (
                "queue a copy to the host",
                Space::Device,
                Space::Pinned,
                4096,
            ),
            (
                "copy to the device and wait",
                Space::Pinned,
                Space::Device,
                LARGE,
            ),
            (
                "copy to the host and wait",
                Space::Device,
                Space::Pinned,
                LARGE,
            ),
        ] {
            let (wait, calls) = if bytes == LARGE {
                (true, 1)
            } else {
                (false, SMALL_CALLS)
            };
            let source = self.rig.device.buffer::<u8>(from, bytes)?;
            let mut target = self.rig.device.buffer::<u8>(to, bytes)?;
            let (from, to) = (source.address(), target.address());
            let ours = || {
                target.copy_from_on(stream, &source)?;
                if wait { stream.synchronize() } else { Ok(()) }
            };
            // SAFETY: the same copy, on the same stream, which is waited for after each batch.
            let driver = |gpu: &Gpu| unsafe {
                gpu.api.copy(to, from, bytes, stream.as_raw())?;
                if wait {
                    raw!(gpu, stream_synchronize(stream.as_raw()))
                } else {
                    Ok(())
                }
            };
            self.compare(operation, Some(bytes), (calls, calls), ours, driver)?;
        }
        Ok(())
    }

    /// Times batches of each side's `calls` in turns, so that a drift in speed falls on both alike.
    fn compare(
        &mut self,
        operation: &'static str,
        size: Option<usize>,
        (our_calls, driver_calls): (u32, u32),
        mut ours: impl FnMut() -> slabheap::Result<()>,
        driver: impl Fn(&Gpu) -> slabheap::Result<()>,
    ) -> Result<()> {
        let [mut plain, mut in_context, mut raw] = <[Rounds; 3]>::default();
        for _ in 0..=self.rounds * BATCHES_A_ROUND {
            plain.push(self.batch(our_calls, &mut ours)?);
            if let Some(gpu) = &self.gpu {
                // SAFETY: the context is alive, and this thread has no other to put back.
                let make_current = |context| unsafe { raw!(gpu, context_set_current(context)) };
                make_current(gpu.context)?;
                in_context.push(self.batch(our_calls, &mut ours)?);
                raw.push(self.batch(driver_calls, || driver(gpu))?);
                make_current(Handle::default())?;
            }
        }
        let each = |times: Rounds, calls: u32| {
            Some(times.median()?.as_secs_f64() * 1e6 / f64::from(calls))
        };
        let (plain, in_context, raw) = (
            each(plain, our_calls),
            each(in_context, our_calls),
            each(raw, driver_calls),
        );
        let ratio = plain.zip(raw).map(|(plain, raw)| plain / raw);
        let [slabheap_us, in_context_us, driver_us, ratio] =
            [plain, in_context, raw, ratio].map(|value| Some(rounded(value?, 3)));
        self.report.row(&Row {
            workload: Workload::Host,
            operation,
            size,
            slabheap_us,
            in_context_us,
            driver_us,
            ratio,
        })
    }

    fn batch(
        &self,
        calls: u32,
        mut call: impl FnMut() -> slabheap::Result<()>,
    ) -> Result<Duration> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        let time = start.elapsed();
        self.rig.stream.synchronize()?;
        Ok(time)
    }
}
