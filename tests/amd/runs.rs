//! Runs `slabheap --backend hip` as a user does.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::beside::amdgpu_device_libs_takes_the_heap;
use crate::{Bench, Test, tests};

/// For each target.
pub const TESTS: &[Test] = tests![main_job, mixed, churn, stress];

/// For gfx942 alone: these are about the host's side, or about the interpreter itself.
pub const ONCE: &[Test] = tests![
    check_passes_with_nothing_skipped,
    check_skips_advice_on_rocm_6_without_hmm,
    a_missing_target_is_named,
    a_wrong_lane_number_is_caught,
    an_unknown_instruction_is_an_error,
    amdgpu_device_libs_takes_the_heap,
];

/// The name that is tried first, so that no installed runtime takes our library's place.
pub const LIBRARY: &str = "libamdhip64.so.7";

struct Outcome {
    status: Option<i32>,
    rows: Vec<Value>,
    stderr: String,
}

type Variables = Vec<(&'static str, OsString)>;

fn slabheap(variables: Variables, arguments: &str) -> Result<Outcome> {
    let (shell, binary) = (Shell::new()?, env!("CARGO_BIN_EXE_slabheap"));
    let output = cmd!(shell, "{binary} --backend hip --json")
        .args(arguments.split_whitespace())
        .envs(variables)
        .ignore_status()
        .output()?;
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    Ok(Outcome {
        status: output.status.code(),
        rows: rows.collect::<Result<_, _>>()?,
        stderr: String::from_utf8(output.stderr)?,
    })
}

/// The environment in which a process finds the stand-in runtime.
pub struct StandIn {
    pub dir: TempDir,
    pub variables: Variables,
}

/// The stand-in as a shared library. Only cargo knows where it keeps that.
fn built_stand_in() -> Result<&'static str> {
    static FILE: OnceLock<Result<String>> = OnceLock::new();
    let build = || {
        let (shell, cargo) = (xshell::Shell::new()?, env!("CARGO"));
        let arguments = "build --offline --package slabheap-hip-stand-in --message-format json";
        let messages = shell.cmd(cargo).args(arguments.split(' ')).read()?;
        let artifact = messages
            .lines()
            .nth_back(1)
            .context("cargo built nothing")?;
        let artifact: serde_json::Value = serde_json::from_str(artifact)?;
        let files = artifact["filenames"].as_array().into_iter().flatten();
        let library = files
            .filter_map(|file| file.as_str())
            .find(|file| file.ends_with(".so"));
        Ok(library.context("cargo built no shared library")?.to_owned())
    };
    (FILE.get_or_init(build).as_deref()).map_err(|error| anyhow!("{error:#}"))
}

impl StandIn {
    pub fn new(bench: &Bench) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        fs::copy(built_stand_in()?, dir.path().join(LIBRARY))?;
        let variables = vec![
            ("LD_LIBRARY_PATH", dir.path().into()),
            ("STAND_IN_OBJDUMP", bench.objdump.clone().into()),
            ("STAND_IN_PROCESSOR", bench.target.processor.into()),
        ];
        Ok(Self { dir, variables })
    }
}

/// Runs on the stand-in runtime, with some of its settings changed.
fn interpreted(
    bench: &Bench,
    settings: &[(&'static str, &str)],
    arguments: &str,
) -> Result<Outcome> {
    let StandIn {
        dir: _dir,
        mut variables,
    } = StandIn::new(bench)?;
    variables.extend(settings.iter().map(|&(name, value)| (name, value.into())));
    slabheap(variables, arguments)
}

impl Outcome {
    fn passed(self) -> Result<Vec<Value>> {
        ensure!(
            self.status == Some(0) && !self.rows.is_empty(),
            "status {:?}: {}",
            self.status,
            self.stderr
        );
        Ok(self.rows)
    }

    fn failed(self, status: i32, cause: &str) -> Result<()> {
        ensure!(
            self.status == Some(status) && self.stderr.contains(cause),
            "status {:?}: {}",
            self.status,
            self.stderr
        );
        Ok(())
    }
}

fn passes(bench: &Bench, arguments: &str) -> Result<()> {
    interpreted(bench, &[], arguments)?.passed().map(drop)
}

fn main_job(bench: &Bench) -> Result<()> {
    passes(bench, "")
}

const MIXED: &str = "bench mixed --threads 3000 --heap 16MiB --rounds 1";
/// Enough for [`MIXED`], which a planted fault can turn into a livelock.
const MIXED_BUDGET: (&str, &str) = ("STAND_IN_BUDGET", "20000000");

fn mixed(bench: &Bench) -> Result<()> {
    interpreted(bench, &[MIXED_BUDGET], MIXED)?
        .passed()
        .map(drop)
}

fn churn(bench: &Bench) -> Result<()> {
    passes(
        bench,
        "bench churn --threads 500 --block 100 --heap 8MiB --rounds 1",
    )
}

/// The heap is small enough to run out, which takes requests down every path.
fn stress(bench: &Bench) -> Result<()> {
    passes(bench, "stress --heap 1MiB --operations 20000")
}

fn check_passes_with_nothing_skipped(bench: &Bench) -> Result<()> {
    let rows = interpreted(bench, &[], "check")?.passed()?;
    ensure!(
        rows.iter().any(|row| row["suite"] == "kokkos"),
        "Kokkos' test did not run"
    );
    let other = rows.iter().find(|row| row["status"] != "pass");
    ensure!(other.is_none(), "{other:?}");
    Ok(())
}

fn check_skips_advice_on_rocm_6_without_hmm(bench: &Bench) -> Result<()> {
    let settings = [("STAND_IN_VERSION", "60032830"), ("STAND_IN_HMM", "false")];
    let mut rows = interpreted(bench, &settings, "check")?.passed()?;
    rows.retain(|row| row["suite"] == "hip-advice");
    ensure!(
        !rows.is_empty() && rows.iter().all(|row| row["status"] == "skipped"),
        "{rows:?}"
    );
    Ok(())
}

fn a_missing_target_is_named(bench: &Bench) -> Result<()> {
    let settings = [("STAND_IN_PROCESSOR", "gfx908")];
    interpreted(bench, &settings, "")?.failed(2, "SLABHEAP_TARGETS=gfx908")
}

/// As if `arch::lane` took waves to have 32 lanes.
fn a_wrong_lane_number_is_caught(bench: &Bench) -> Result<()> {
    let settings = [
        ("STAND_IN_FAULT", "v_mbcnt_hi_u32_b32=>v_and_b32"),
        MIXED_BUDGET,
    ];
    interpreted(bench, &settings, MIXED)?.failed(1, "error")
}

fn an_unknown_instruction_is_an_error(bench: &Bench) -> Result<()> {
    let settings = [("STAND_IN_FAULT", "s_endpgm=>s_unheard_of")];
    interpreted(bench, &settings, MIXED)?.failed(1, "`s_unheard_of`: unknown instruction")
}

/// The answer comes after every symbol has been found.
pub fn real_runtime(libraries: &Path) -> Result<()> {
    let variables = vec![
        ("LD_LIBRARY_PATH", libraries.into()),
        ("HIP_VISIBLE_DEVICES", "-1".into()),
    ];
    slabheap(variables, "")?.failed(2, "hipErrorNoDevice")
}
