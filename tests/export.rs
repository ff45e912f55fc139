//! What `slabheap export` writes, as far as it can be checked with no GPU.

use std::collections::BTreeSet;
use std::env;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use regex::Regex;
use slabheap::{Device, Heap, Simulation, Space};
use slabheap_export::{DESCRIPTOR_BYTES, HEADER, SIZES, slabheap_clear, slabheap_initialise};
use xshell::{Shell, cmd};

const PTX: Option<&str> = include!(concat!(env!("OUT_DIR"), "/slabheap_export.rs"));

fn main() -> Result<ExitCode> {
    let (no_ptx, no_ptxas) = (PTX.is_none(), slabheap_build::find_ptxas()?.is_none());
    let no_nvcc = Command::new("nvcc").arg("--version").output().is_err();
    macro_rules! trial {
        ($test:ident) => {
            Trial::test(stringify!($test), || {
                Ok($test().map_err(|error| format!("{error:#}"))?)
            })
        };
    }
    let trials = vec![
        trial!(set_up_makes_the_heap_that_the_host_makes),
        trial!(a_failure_names_its_cause),
        trial!(the_ptx_assembles_and_defines_what_the_header_declares)
            .with_ignored_flag(no_ptx || no_ptxas),
        trial!(the_header_has_no_ordinary_name),
        trial!(nvcc_builds_it_after_a_users_names_and_macros).with_ignored_flag(no_ptx || no_nvcc),
    ];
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

fn the_ptx_assembles_and_defines_what_the_header_declares() -> Result<()> {
    let (shell, slabheap, dir) = (Shell::new()?, slabheap(), tempfile::tempdir()?);
    shell.change_dir(dir.path());
    cmd!(shell, "{slabheap} export new/dir").read()?;
    let ptxas = slabheap_build::find_ptxas()?.context("ptxas is not installed")?;
    cmd!(
        shell,
        "{ptxas} --compile-only -arch sm_90 new/dir/slabheap.ptx"
    )
    .read()?;

    let ptx = shell.read_file("new/dir/slabheap.ptx")?;
    ensure!(!ptx.contains(".extern"), "the PTX has an undefined symbol");
    let header = code_of(&shell.read_file("new/dir/slabheap.cuh")?)?;
    let mut exports = ptx
        .lines()
        .filter(|line| line.starts_with(".visible") || line.starts_with(".weak"));
    let stray = exports.find(|line| !line.contains(" slabheap_"));
    ensure!(stray.is_none(), "the PTX exports {stray:?}");
    let mut declared = 0;
    for declaration in header.split("__device__ ").skip(1) {
        let (head, parameters) = declaration.split_once('(').context("no parameters")?;
        let name = head.rsplit(' ').next().context("no name")?;
        let count = parameters
            .split(')')
            .take(1)
            .flat_map(|list| list.split(','))
            .count();
        let has = |index| ptx.contains(&format!(" {name}_param_{index}"));
        ensure!(
            has(count - 1) && !has(count),
            "no {name} with {count} parameters"
        );
        declared += 1;
    }
    ensure!(declared == 6, "the header declares {declared} functions");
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
         |namespace|nullptr|reinterpret_cast|return|static|struct|unsigned|void)$",
    )?;
    let identifier = Regex::new(r"\b[A-Za-z_]\w*")?;
    let names = identifier.find_iter(text).map(|name| name.as_str());
    Ok(names.filter(|name| !taken.is_match(name)).collect())
}

fn the_header_has_no_ordinary_name() -> Result<()> {
    let code = code_of(HEADER)?;
    let mut names = ordinary_names(&code)?;
    names.retain(|name| !HEADER.contains(&format!("#undef {name}\n")));
    ensure!(names.is_empty(), "{names:?}");
    Ok(())
}

fn nvcc_builds_it_after_a_users_names_and_macros() -> Result<()> {
    const NAMES: &str = "clear initialise smallest largest heap size align block stream part x";
    let (shell, slabheap, dir) = (Shell::new()?, slabheap(), tempfile::tempdir()?);
    shell.change_dir(dir.path());
    cmd!(shell, "{slabheap} export .").read()?;
    let each = |names: &str, line: &str| {
        String::from_iter(names.split(' ').map(|name| line.replace('$', name)))
    };
    let macros = format!("{NAMES} device global error");
    for (before, after) in [
        (
            each(NAMES, "void $() {}\n"),
            each(NAMES, "void (*$_kept)() = $;\n"),
        ),
        (
            each(&macros, "#define $ 7\n"),
            each(&macros, "static_assert($ == 7);\n"),
        ),
    ] {
        shell.write_file(
            "user.cu",
            format!("{before}#include \"slabheap.cuh\"\n{after}"),
        )?;
        cmd!(shell, "nvcc -std=c++17 -arch=sm_90 -dc user.cu")
            .quiet()
            .run()?;
    }
    Ok(())
}
