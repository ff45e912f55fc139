//! A folder that runs the command, the example programs and the tests on a machine with no Rust and no checkout.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

const LIMIT_MIB: f64 = 50.0;

/// The packages that run on a GPU machine. The others test the build, which needs Rust.
const PACKAGES: [&str; 4] = [
    "-pslabheap-cli",
    "-pslabheap",
    "-pslabheap-device",
    "-pprograms",
];

/// These read the GPU code with a toolchain's programs, and never run it on a GPU.
const LEFT_OUT: [&str; 2] = ["amd", "ptx"];

pub fn gather(shell: &Shell, bundle: &Path) -> Result<()> {
    // Integration tests make cargo build the command too.
    let messages = cmd!(
        shell,
        "cargo test --no-run --profile bundling {PACKAGES...}"
    )
    .args(["--tests", "--message-format", "json-render-diagnostics"])
    .read()?;

    shell.remove_path(bundle)?;
    shell.create_dir(bundle)?;
    shell.copy_file(concat!(env!("CARGO_MANIFEST_DIR"), "/run-tests"), bundle)?;
    let mut bytes = 0;
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        if let Some(executable) = message["executable"].as_str()
            && !LEFT_OUT
                .iter()
                .any(|name| message["target"]["name"] == *name)
        {
            shell.copy_file(executable, bundle.join(file_name(&message)))?;
            bytes += Path::new(executable).metadata()?.len();
        }
    }

    let mib = bytes as f64 / f64::from(1 << 20);
    ensure!(
        mib < LIMIT_MIB,
        "the bundle is {mib:.1} MiB, over its limit of {LIMIT_MIB} MiB"
    );
    eprintln!(
        "Bundled {mib:.1} MiB in {}: run ./run-tests or ./slabheap there",
        bundle.display()
    );
    Ok(())
}

/// `slabheap` for the command, `test-suite` for an integration test, and `test-lib-slabheap` or
/// `test-bin-slabheap` for unit tests.
fn file_name(artifact: &Value) -> String {
    let target = &artifact["target"];
    let [name, kind] =
        [&target["name"], &target["kind"][0]].map(|s| s.as_str().unwrap_or_default());
    let stem = match kind {
        _ if artifact["profile"]["test"] == false => name.to_owned(),
        "test" => format!("test-{name}"),
        _ => format!("test-{kind}-{name}"),
    };
    stem + std::env::consts::EXE_SUFFIX
}
