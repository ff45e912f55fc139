//! A step of Barnes and Hut's method, in safe Rust: threads build an octree of `Box`es together.
#![forbid(unsafe_code)]

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use programs::{Options, Program, Rig, Stopwatch, compare, outln, output};
use programs_kernels::nbody::{self, Body, ROOTS_PER_SIDE, SOFTENING, Vector};
use slabheap::Space;

/// The time of the step.
const STEP: f32 = 0.01;
/// How many bodies' accelerations are checked against the sum over all others.
const SAMPLES: usize = 256;
const CLUSTERS: usize = 32;

/// Moves bodies by one step under their own gravity, and checks the step on the CPU.
#[derive(Parser)]
#[command(name = "nbody")]
struct Arguments {
    /// Generate this many bodies, in clusters
    #[arg(long, value_name = "BODIES", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    generate: u32,

    /// Decides the generated bodies
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// A cell counts as one body once its width over its distance is below this: 0 to 1
    #[arg(long, default_value_t = 0.5)]
    angle: f32,

    /// What holds the cells that a walk has yet to visit
    #[arg(long, default_value = "vec")]
    stack: Stack,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stack {
    Vec,
    Array,
}

fn main() -> ExitCode {
    output::exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let (angle, options) = (arguments.angle, &arguments.options);
    ensure!(
        (0.0..=1.0).contains(&angle),
        "the angle must be 0 to 1, not {angle}"
    );
    let (bodies, device) = (
        generated(arguments.generate, arguments.seed),
        options.device()?,
    );
    outln!("{} bodies on {}", bodies.len(), device.name())?;
    let samples = (0..bodies.len()).step_by(bodies.len().div_ceil(SAMPLES));
    let exact = Vec::from_iter(samples.map(|i| (i, pull_of_all(&bodies, bodies[i].place))));

    let program = Program {
        kernels: nbody::KERNELS,
        heap_size: (16 << 20) + 256 * bodies.len(),
        has_presized: false,
    };
    let mut error = 0.0;
    let table = compare(options, &device, program, |rig, watch, is_last| {
        let (moved, velocities) = step(rig, watch, arguments, &bodies, is_last)?;
        let arrives = |i: usize, axis: usize| {
            velocities[i][axis].mul_add(STEP, bodies[i].place[axis]) == moved[i].place[axis]
        };
        ensure!(
            (0..bodies.len()).all(|i| (0..3).all(|axis| arrives(i, axis))),
            "a body has not moved as fast as it goes"
        );
        error = relative_error(&exact, &velocities);
        // The method's own error grows with the square of the angle, and the rest is rounding.
        let bound = 0.08 * f64::from(angle * angle) + 1e-4;
        ensure!(error <= bound, "the accelerations are off by {error:.1e}");
        Ok(())
    })?;
    let (count, percent) = (exact.len(), 100.0 * error);
    outln!(
        "The accelerations of {count} are within {percent:.2}% of the CPU's direct sums.\n\n{table}"
    )
}

/// The bodies after a step from rest, and their velocities.
fn step(
    rig: &Rig,
    watch: &mut Stopwatch,
    arguments: &Arguments,
    bodies: &[Body],
    shows_heap: bool,
) -> Result<(Vec<Body>, Vec<Vector>)> {
    let (device, count) = (&rig.device, bodies.len());
    let mut bodies = device.buffer_from(Space::Device, bodies)?;
    let mut accelerations = device.buffer(Space::Device, count)?;
    let mut velocities = device.buffer(Space::Device, count)?;
    let mut roots = rig.module.box_buffer(ROOTS_PER_SIDE.pow(3), nbody::fell)?;
    let pull = match arguments.stack {
        Stack::Vec => nbody::pull_by_vec,
        Stack::Array => nbody::pull_by_array,
    };

    watch.time("build", || rig.run(nbody::insert, count, (&bodies, &roots)))?;
    if shows_heap {
        rig.show_heap("The cells of an octree")?;
    }
    let args = (&bodies, &roots, arguments.angle, &mut accelerations);
    watch.time("walk", || rig.run(pull, count, args))?;
    let args = (&accelerations, STEP, &mut velocities, &mut bodies);
    watch.time("move", || rig.run(nbody::advance, count, args))?;
    watch.time("free", || rig.run(nbody::fell, roots.len(), (&mut roots,)))?;
    Ok((bodies.to_vec()?, velocities.to_vec()?))
}

/// Of a total mass of 1. Neighbours in space are neighbours in the list, as a simulation keeps them.
fn generated(count: u32, seed: u64) -> Vec<Body> {
    let mut random = fastrand::Rng::with_seed(seed);
    let centres = [(); CLUSTERS].map(|()| [(); 3].map(|()| 0.15 + 0.7 * random.f32()));
    let body = |_| {
        // The square makes a cluster densest at its centre.
        let (centre, radius) = (
            centres[random.usize(..CLUSTERS)],
            0.15 * random.f32().powi(2),
        );
        Body {
            place: centre.map(|it| it + radius * (random.f32() - random.f32())),
            mass: (0.5 + random.f32()) / count as f32,
        }
    };
    let mut bodies = Vec::from_iter((0..count).map(body));
    bodies.sort_by_cached_key(|body| {
        let steps = body.place.map(|it| (it * 1024.0) as u32);
        let bits = (0..10)
            .rev()
            .flat_map(|bit| steps.map(|step| step >> bit & 1));
        bits.fold(0, |morton, bit| morton * 2 + bit)
    });
    bodies
}

fn pull_of_all(bodies: &[Body], here: Vector) -> [f64; 3] {
    bodies.iter().fold([0.0; 3], |sum, body| {
        let offset = [0, 1, 2].map(|axis| f64::from(body.place[axis] - here[axis]));
        let square = offset.iter().map(|it| it * it).sum::<f64>() + f64::from(SOFTENING).powi(2);
        [0, 1, 2]
            .map(|axis| sum[axis] + offset[axis] * f64::from(body.mass) / (square * square.sqrt()))
    })
}

/// The root mean square of the errors over that of the `exact` accelerations.
fn relative_error(exact: &[(usize, [f64; 3])], velocities: &[Vector]) -> f64 {
    let (mut errors, mut sizes) = (0.0, f64::MIN_POSITIVE);
    for &(i, acceleration) in exact {
        for (exact, velocity) in acceleration.into_iter().zip(velocities[i]) {
            errors += (f64::from(velocity / STEP) - exact).powi(2);
            sizes += exact * exact;
        }
    }
    // A lone body feels no pull, and its own cell's rounding is nothing against 1.
    (errors / sizes.max(exact.len() as f64 * 1e-2)).sqrt()
}
