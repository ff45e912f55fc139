//! Checks on the disassembly and the metadata. The interpreter cannot see a missing fence, a slow
//! scope or a spill.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};
use slabheap::Params;
use slabheap_device::Signature;
use slabheap_hip_stand_in::{KernelMetadata, disassemble, kernels};
use slabheap_kernels::{bench, once, write};

use crate::ptx_entries::{entries, entry};
use crate::{Bench, KERNELS, Test, tests};

pub const TESTS: &[Test] = tests![
    holds_every_kernel,
    arguments_lie_as_the_host_passes_them,
    malloc_and_free_need_no_scratch,
    the_heap_is_tuned,
];

fn kernel(bench: &Bench, name: &str) -> Result<KernelMetadata> {
    let mut kernels = kernels(bench.target.code_object()?)?.into_iter();
    kernels
        .find(|kernel| kernel.name == name)
        .with_context(|| format!("no kernel {name}"))
}

fn holds_every_kernel(bench: &Bench) -> Result<()> {
    let object = bench.target.code_object()?;
    let undefined = object::File::parse(object)?
        .dynamic_symbols()
        .filter(ObjectSymbol::is_undefined)
        .count();
    ensure!(
        undefined == 0,
        "would not load: {undefined} symbols are undefined"
    );
    let kernels = kernels(object)?;
    for KernelMetadata {
        name,
        wave_size,
        max_block_size,
        registers,
        ..
    } in &kernels
    {
        ensure!(
            *wave_size == bench.target.wave_size,
            "{name} has waves of {wave_size}"
        );
        // Each of four SIMDs holds a quarter of a block, and has 512 or 1,536 registers a lane.
        let room = if *wave_size == 64 { 512 / 4 } else { 1536 / 8 };
        ensure!(*registers <= room, "{name} has {registers} registers");
        ensure!(
            *max_block_size == 1024,
            "{name} takes blocks of {max_block_size}"
        );
    }
    ensure!(!kernels.is_empty(), "holds no kernel");
    if let Some(ptx) = KERNELS.ptx() {
        let held: BTreeSet<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let expected: BTreeSet<_> = entries(ptx).map(|(name, _)| name).collect();
        ensure!(held == expected, "holds {held:?}, not {expected:?}");
    }
    Ok(())
}

/// One argument for each parameter, of the parameter's size.
fn arguments_lie_as_the_host_passes_them(bench: &Bench) -> Result<()> {
    fn check<P: Params>(bench: &Bench, signature: Signature<P>, sizes: &[usize]) -> Result<()> {
        let KernelMetadata {
            name,
            mut arguments,
            ..
        } = kernel(bench, signature.name())?;
        arguments.retain(|argument| !argument.kind.starts_with("hidden"));
        let expected = sizes.iter().copied();
        ensure!(
            arguments.iter().map(|argument| argument.size).eq(expected),
            "{name} takes {arguments:?}"
        );
        Ok(())
    }
    use slabheap_device::{Arena, Heap, write::Pattern};
    check(bench, once::once_on_heap, &[size_of::<Heap>(), 8, 8])?;
    check(bench, once::once_on_arena, &[size_of::<Arena>(), 8])?;
    check(bench, write::write_fill, &[8, 8, size_of::<Pattern>()])
}

const HEAP_KERNELS: [&str; 4] = [
    bench::bench_alloc.name(),
    bench::bench_free.name(),
    bench::bench_churn.name(),
    once::once_on_heap.name(),
];

fn malloc_and_free_need_no_scratch(bench: &Bench) -> Result<()> {
    for name in HEAP_KERNELS {
        let KernelMetadata {
            scratch,
            dynamic_stack,
            ..
        } = kernel(bench, name)?;
        ensure!(scratch == 0, "{name} needs {scratch} bytes");
        ensure!(!dynamic_stack, "{name} needs a dynamic stack");
    }
    Ok(())
}

/// How a target spells things, as patterns for [`count`].
struct Spelling {
    /// What an access or a fence has at agent scope, and not at a narrower one.
    agent_acquire: &'static str,
    /// Where a release only waits for stores, a kernel that has made none shows no sign of it.
    agent_release: Option<&'static str>,
    /// What only system scope has. RDNA 3 makes no difference.
    system: &'static [&'static str],
    compute_unit: &'static [&'static str],
}

fn spelling(target: &str) -> Spelling {
    match target {
        "gfx90a" => Spelling {
            agent_acquire: "buffer_wbinvl1",
            agent_release: None,
            system: &["buffer_wbl2", "buffer_invl2"],
            compute_unit: &["HW_REG_HW_ID, 8,"],
        },
        "gfx942" => Spelling {
            agent_acquire: "buffer_inv sc1",
            agent_release: Some("buffer_wbl2 sc1"),
            system: &[
                "buffer_ sc0 sc1",
                "global_load sc0 sc1",
                "global_atomic sc1",
            ],
            compute_unit: &["HW_REG_HW_ID, 8,", "HW_REG_XCC_ID"],
        },
        "gfx11-generic" => Spelling {
            agent_acquire: "buffer_gl1_inv",
            agent_release: None,
            system: &[],
            compute_unit: &["HW_ID1, 10,"],
        },
        _ => Spelling {
            agent_acquire: "global_inv SCOPE_DEV",
            agent_release: None,
            system: &[
                "global_atomic SCOPE_SYS",
                "global_inv SCOPE_SYS",
                "global_wb SCOPE_SYS",
            ],
            compute_unit: &["HW_ID1, 10,"],
        },
    }
}

/// How many instructions hold every word of `pattern`.
fn count(code: &str, pattern: &str) -> usize {
    code.lines()
        .filter(|line| pattern.split(' ').all(|word| line.contains(word)))
        .count()
}

fn the_heap_is_tuned(bench: &Bench) -> Result<()> {
    let text = disassemble(&bench.objdump, bench.target.code_object()?)?;
    let [malloc, free] = [bench::bench_alloc.name(), bench::bench_free.name()].map(|name| {
        let (_, code) = text.split_once(&format!("<{name}>:\n")).unwrap_or_default();
        code.split("\n\n").next().unwrap_or_default()
    });
    let spelling = spelling(bench.target.name);

    let needed = [
        spelling.agent_acquire,
        "atomic_add",
        "atomic_and",
        "atomic_or",
        "ds_bpermute",
    ];
    for pattern in needed.iter().chain(spelling.compute_unit) {
        ensure!(count(malloc, pattern) > 0, "malloc lacks `{pattern}`");
    }
    for pattern in spelling.system.iter().chain(&["flat_atomic", "s_swappc"]) {
        ensure!(
            count(malloc, pattern) + count(free, pattern) == 0,
            "the heap has `{pattern}`"
        );
    }
    if let Some(release) = spelling.agent_release {
        let (before_atomics, _) = free
            .split_once("global_atomic")
            .context("free has no atomic")?;
        ensure!(
            count(before_atomics, release) > 0,
            "free lacks `{release}` before its first atomic"
        );
    }

    // A compare-exchange that stands in for another atomic is one that the source does not have.
    let swaps = count(free, "cmpswap");
    if let Some(ptx) = KERNELS.ptx() {
        let in_ptx = count(entry(ptx, "bench_free")?, "atom. .cas");
        ensure!(
            swaps <= in_ptx,
            "free has {swaps} compare-exchanges, and {in_ptx} in PTX"
        );
    }
    Ok(())
}
