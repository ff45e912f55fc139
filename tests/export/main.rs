//! What `slabheap export` writes, as far as it can be checked with no GPU.

mod drop_in;
mod nvcc;

use std::collections::BTreeSet;
use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use regex::Regex;
use slabheap::{Device, Heap, Simulation, Space};
use slabheap_device::layout::{Placement, control};
use slabheap_export::{DESCRIPTOR_BYTES, HEADERS, SIZES, slabheap_clear, slabheap_initialise};
use xshell::{Shell, cmd};

const PTX: Option<&str> = include!(concat!(env!("OUT_DIR"), "/slabheap_export.rs"));

fn main() -> Result<ExitCode> {
    let cannot_compile = PTX.is_none() || slabheap_build::find_nvcc()?.is_none();
    macro_rules! trial {
        ($test:path) => {
            Trial::test(stringify!($test), || {
                Ok($test().map_err(|error| format!("{error:#}"))?)
            })
        };
    }
    let mut trials = vec![
        trial!(set_up_makes_the_heap_that_the_host_makes),
        trial!(a_failure_names_its_cause),
        trial!(the_header_has_no_ordinary_name),
    ];
    let with_nvcc = [
        trial!(nvcc::the_examples_build_with_and_without_rdc_and_name_no_malloc),
        trial!(nvcc::every_form_of_new_and_delete_is_replaced_by_one_copy),
        trial!(nvcc::nvcc_builds_it_after_a_users_names_and_macros),
        trial!(nvcc::nvrtc_compiles_the_python_examples_kernel),
        trial!(drop_in::each_device_gets_one_heap_before_its_first_launch),
    ];
    trials.extend(with_nvcc.map(|it| it.with_ignored_flag(cannot_compile)));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn set_up_makes_the_heap_that_the_host_makes() -> Result<()> {
    const PARTS: u32 = 7;
    let device = Device::simulated(Simulation::default());
    let multiprocessors = device.multiprocessors();
    for size in [*SIZES.start(), (40 << 20) + 8] {
        let mut memory = device.buffer::<u8>(Space::Managed, size as usize)?;
        memory.fill(0xAB)?;
        let start = memory.as_mut_slice()?.as_mut_ptr().cast();
        // SAFETY: the memory is idle and of that size, and every part is cleared first.
        unsafe {
            (0..PARTS).for_each(|part| slabheap_clear(start, size, multiprocessors, part, PARTS));
            slabheap_initialise(start, size, multiprocessors);
        }
        let exported = memory.to_vec()?;

        // The override header takes a peak of 0 to mean that no kernel has allocated.
        let metadata = Placement::new(
            memory.address() + DESCRIPTOR_BYTES as u64,
            size - DESCRIPTOR_BYTES as u64,
            multiprocessors,
        );
        let peak = DESCRIPTOR_BYTES
            + metadata.context("no placement")?.metadata as usize
            + control::PEAK as usize * 8;
        ensure!(exported[peak..][..8] == [0; 8], "a new heap has a peak");

        memory.fill(0xAB)?;
        let heap = Heap::within(memory, DESCRIPTOR_BYTES..size as usize)?;
        // SAFETY: all of the memory was filled.
        let native = unsafe { heap.memory() }.to_vec()?;
        ensure!(
            exported[DESCRIPTOR_BYTES..] == native[DESCRIPTOR_BYTES..],
            "the heaps of {size} bytes differ"
        );
    }
    Ok(())
}

/// A bundle says where the binary is now.
fn slabheap() -> std::ffi::OsString {
    env::var_os("CARGO_BIN_EXE_slabheap").unwrap_or(env!("CARGO_BIN_EXE_slabheap").into())
}

fn a_failure_names_its_cause() -> Result<()> {
    let (shell, slabheap, file) = (Shell::new()?, slabheap(), tempfile::NamedTempFile::new()?);
    let export = cmd!(shell, "{slabheap} export").arg(file.path());
    let output = export.ignore_status().output()?;
    let stderr = String::from_utf8(output.stderr)?;
    let cause = PTX.map_or("slabheap setup".into(), |_| file.path().to_string_lossy());
    ensure!(
        output.status.code() == Some(2) && stderr.contains(&*cause),
        "{stderr}"
    );
    Ok(())
}

/// C++ without its comments, strings, directives and placeholders.
fn code_of(text: &str) -> Result<String> {
    let no_code = Regex::new(r#"//.*|/\*.*?\*/|".*?"|#.*|@\w+@"#)?;
    Ok(no_code.replace_all(text, "").into())
}

/// The identifiers in `text` that a user is free to define.
fn ordinary_names(text: &str) -> Result<BTreeSet<&str>> {
    let taken = Regex::new(
        "^(slabheap.*|cuda[A-Z].*|__.*|(block|thread|grid)(Idx|Dim)|size_t|extern|if|inline|int|long\
         |asm|for|namespace|nullptr|reinterpret_cast|return|static|struct|unsigned|void|volatile)$",
    )?;
    let identifier = Regex::new(r"\b[A-Za-z_]\w*")?;
    let names = identifier.find_iter(text).map(|name| name.as_str());
    Ok(names.filter(|name| !taken.is_match(name)).collect())
}

fn the_header_has_no_ordinary_name() -> Result<()> {
    let [(_, header), ..] = HEADERS;
    let code = code_of(header)?;
    let mut names = ordinary_names(&code)?;
    names.retain(|name| !header.contains(&format!("#undef {name}\n")));
    ensure!(names.is_empty(), "{names:?}");
    Ok(())
}
