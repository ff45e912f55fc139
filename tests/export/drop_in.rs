//! The host's part of the override header, on a stand-in for CUDA's runtime that runs no kernel.

use anyhow::{Result, ensure};
use xshell::cmd;

use crate::nvcc::{Export, OVERRIDE};

const FAULTS: &str = "3 failed requests (the largest of 3 bytes), 3 bad frees (the first of 0x3)";

/// What each of `scenes.cu` prints.
const SCENES: [(&str, &[&str]); 6] = [
    (
        "files",
        &[
            "cudaMalloc of 8 MiB on 0",
            "allocate on 0 with a heap",
            "release on 0 with a heap",
        ],
    ),
    (
        "limit",
        &[
            "CUDA's limit 0 is set",
            "cudaMalloc of 8 MiB on 0",
            "idle on 0 with none",
            "cudaFree",
            "set gives 0, and the size is 64 MiB",
            "cudaMalloc of 64 MiB on 0",
            "allocate on 0 with a heap",
            "set gives 1, and the size is 64 MiB",
        ],
    ),
    (
        "devices",
        &[
            "set gives 0, and the size is 16 MiB",
            "cudaMalloc of 16 MiB on 0",
            "allocate on 0 with a heap",
            "cudaMalloc of 8 MiB on 1",
            "allocate on 1 with a heap",
            "cudaMalloc of 8 MiB on 1",
            "release on 1 with a heap",
        ],
    ),
    (
        "graphs",
        &[
            "cudaMalloc of 8 MiB on 0",
            "allocate on 0 with a heap",
            "cudaMalloc of 8 MiB on 1",
            "allocate on 1 with a heap",
        ],
    ),
    (
        "threads",
        &[
            "cudaMalloc of 8 MiB on 0",
            "release on 0 with a heap",
            "release on 0 with a heap",
            "release on 0 with a heap",
        ],
    ),
    (
        "full",
        &[
            "set gives 0, and the size is 2048 MiB",
            "cudaMalloc of 2048 MiB on 0",
            "the last error is 2",
        ],
    ),
];

pub fn each_device_gets_one_heap_before_its_first_launch() -> Result<()> {
    let export = Export::new()?;
    let shell = &export.shell;
    let block = "extern \"C\" __global__ void";
    shell.write_file("runtime.cpp", include_str!("runtime.cpp"))?;
    shell.write_file("scenes.cu", include_str!("scenes.cu"))?;
    shell.write_file(
        "allocate.cu",
        format!("{block} allocate() {{ asm(\"\" :: \"l\"(new int)); }}"),
    )?;
    shell.write_file(
        "release.cu",
        format!("{block} release() {{ free((void*)clock64()); }}"),
    )?;
    export
        .nvcc("-shared -Xcompiler -fPIC -cudart none runtime.cpp -o libcuda.so.1")
        .run()?;
    // The stand-in looks for the binding's name in each file's code.
    let options =
        format!("{OVERRIDE} --no-compress -cudart none -cudadevrt none -L. -l:libcuda.so.1");
    export
        .nvcc(&format!(
            "{options} scenes.cu allocate.cu release.cu -o scenes"
        ))
        .run()?;
    export
        .nvcc(&format!("{options} -DNEVER_ALLOCATES scenes.cu -o idle"))
        .run()?;
    shell.set_var("LD_LIBRARY_PATH", shell.current_dir());

    for (scene, expected) in SCENES {
        let printed = cmd!(shell, "./scenes {scene}").ignore_stderr().read()?;
        ensure!(
            printed == expected.join("\n"),
            "{scene} printed:\n{printed}"
        );
    }
    let printed = cmd!(shell, "./idle files").read()?;
    ensure!(
        printed == "idle on 0 with none\nidle on 0 with none",
        "{printed}"
    );

    let report = |wish| {
        cmd!(shell, "./scenes devices")
            .env("SLABHEAP_REPORT", wish)
            .ignore_stdout()
            .read_stderr()
    };
    let (quiet, loud) = (report("0")?, report("1")?);
    let expected = format!("slabheap: device 1: {FAULTS}\nslabheap: device 0: {FAULTS}\n");
    ensure!(
        quiet.is_empty() && loud.starts_with(&expected),
        "{quiet}{loud}"
    );
    Ok(())
}
