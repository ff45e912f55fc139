//! A sparse matrix times itself, in safe Rust: each row is a `Vec` that a thread builds.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use programs::{Options, Program, compare, outln, output};
use programs_kernels::sparse::{self, Entry};
use slabheap::{Flat, Space};

/// Squares a sparse matrix on the GPU, and checks every element on the CPU.
#[derive(Parser)]
#[command(name = "sparse")]
struct Arguments {
    /// Generate a square matrix of this many rows, whose lengths follow a power law
    #[arg(long, value_name = "ROWS", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    generate: u32,

    /// Decides the generated matrix
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    output::exit_code(run(&Arguments::parse()))
}

fn run(
    Arguments {
        generate,
        seed,
        options,
    }: &Arguments,
) -> Result<()> {
    let (matrix, device) = (generated(*generate, *seed), options.device()?);
    let (expected, rows) = (squared(&matrix), *generate as usize);
    let [given, made] = [&matrix, &expected].map(|it| it.values.len());
    outln!(
        "{rows} rows with {given} elements, and {made} in the square, on {}",
        device.name()
    )?;

    let program = Program {
        kernels: sparse::KERNELS,
        heap_size: (16 << 20) + 3 * size_of::<Entry>() * (given + made),
        has_presized: false,
    };
    let mut reading = String::new();
    let table = compare(options, &device, program, |rig, watch, is_last| {
        let factor = rig
            .module
            .vec_buffer_from(&matrix.offsets, &matrix.values)?;
        let mut product = rig.module.vec_buffer(rows)?;
        let args = (&factor, &factor, &mut product);
        watch.time("multiply", || rig.run(sparse::multiply, rows, args))?;
        if is_last {
            rig.show_heap("The rows of a sparse matrix and of its square")?;
        }

        let start = Instant::now();
        let (found, read) = (product.read()?, start.elapsed());
        ensure!(found == expected, "the product differs from the CPU's");
        let (offsets, values) = product.flatten(Space::Device)?;
        device.synchronize()?;
        let start = Instant::now();
        let (_copies, copied) = ((offsets.to_vec()?, values.to_vec()?), start.elapsed());
        reading = format!("Reading it takes {read:.2?}, and copying as many bytes {copied:.2?}.");
        Ok(())
    })?;
    outln!("The product matches the CPU's. {reading}\n\n{table}")
}

/// A row has about seven elements, and at most 200. Half of them lie near the diagonal, so that many
/// terms meet. The values are small whole numbers, whose sums are exact in any order.
fn generated(rows: u32, seed: u64) -> Flat<Entry> {
    let mut random = fastrand::Rng::with_seed(seed);
    let row = |number: u32| {
        let len = (4.0 / random.f32().sqrt()).min(200.0) as usize;
        let element = |_| {
            let step = if random.bool() {
                random.u32(..16)
            } else {
                random.u32(..rows)
            };
            (
                number.wrapping_add(step) % rows,
                f32::from(random.i8(-9..=9)),
            )
        };
        entries((0..len).map(element).collect())
    };
    (0..rows).map(row).collect()
}

fn squared(matrix: &Flat<Entry>) -> Flat<Entry> {
    let row = |left: &[Entry]| {
        let mut sums = BTreeMap::new();
        for factor in left {
            for other in &matrix[factor.column as usize] {
                *sums.entry(other.column).or_default() += factor.value * other.value;
            }
        }
        entries(sums)
    };
    matrix.iter().map(row).collect()
}

fn entries(row: BTreeMap<u32, f32>) -> impl Iterator<Item = Entry> {
    row.into_iter()
        .map(|(column, value)| Entry { column, value })
}
