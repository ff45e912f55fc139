//! From one build of a kernel crate to a code object for each AMD processor.
//!
//! rustc compiles `core` and the kernels once, for no processor in particular, and stops at LLVM
//! bitcode. Only the linker's optimiser and LLVM's back end run again for each processor.

mod flow;
mod lockstep;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xshell::{Cmd, Shell};

use crate::{Error, Result, Target, Toolchain};

/// The processor that rustc is told of. LLVM assumes no wave size for it.
pub(crate) const ANY_PROCESSOR: &str = "generic-hsa";

/// About a CPU's threshold for inlining, within `core` and between crates. On this target LLVM's is
/// far higher and rustc drops `#[inline(never)]`. Code that formats would be three times as large,
/// and as slow to compile.
const INLINING: [&str; 2] = ["--inline-threshold=25", "--amdgpu-inline-arg-alloca-cost=0"];

/// What makes `cargo rustc` leave the whole crate as one file of bitcode.
pub(crate) fn bitcode_arguments() -> Vec<String> {
    let inlining = INLINING.map(|flag| format!("-Cllvm-args={flag}"));
    let mut arguments = vec![
        "-Zprofile-rustflags".into(),
        format!("--config=profile.release.package.core.rustflags={inlining:?}"),
        "--crate-type=cdylib".into(),
        "--".into(),
        "-Clinker-plugin-lto".into(),
        "-Clink-arg=--undefined-version".into(),
    ];
    arguments.extend(bitcode_linker_arguments().map(|flag| format!("-Clink-arg={flag}")));
    arguments.extend(inlining);
    arguments
}

/// What makes the linker optimise, and stop there.
fn bitcode_linker_arguments() -> impl Iterator<Item = String> {
    let inlining = INLINING.map(|flag| format!("-mllvm={flag}"));
    inlining.into_iter().chain(["--lto-emit-llvm".into()])
}

const SUPPORT: &str = include_str!("support.ll");

/// Compiles `bitcode` for `processor`, unless that was done since it last changed.
pub(crate) fn code_object(
    shell: &Shell,
    toolchain: &Toolchain,
    bitcode: &Path,
    processor: &str,
) -> Result<Vec<u8>> {
    let file = |extension: &str| bitcode.with_extension(format!("{processor}.{extension}"));
    let (support, object) = (support_for(processor), file("hsaco"));
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if modified(&object) > modified(bitcode)
        && (shell.read_file(file("support.ll"))).is_ok_and(|text| text == support)
    {
        return Ok(shell.read_binary_file(object)?);
    }

    let tool = |name| toolchain.llvm_tool(name).map(|tool| shell.cmd(tool));
    let run = |command: Cmd| {
        let output = command.quiet().ignore_status().output()?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(Error::Compile {
                name: bitcode.display().to_string(),
                target: Target::Amdgpu(processor.into()),
                diagnostics: String::from_utf8_lossy(&output.stderr).into(),
            }),
        }
    };
    let text_of = |bitcode: &Path| run(tool("llvm-dis")?.arg(bitcode).args(["-o", "-"]));
    let assemble = |name: &str, text: String| -> Result<PathBuf> {
        let (source, bitcode) = (file(&format!("{name}.ll")), file(&format!("{name}.bc")));
        shell.write_file(&source, text)?;
        run(tool("llvm-as")?.arg(source).arg("-o").arg(&bitcode)).map(|_| bitcode)
    };
    let linker = |output: &Path| -> Result<Cmd> {
        Ok(tool("rust-lld")?
            .args(["-flavor", "gnu", "-shared", "--no-undefined", "-Bsymbolic"])
            .arg(format!("--plugin-opt=mcpu={processor}"))
            .arg("-o")
            .arg(output))
    };

    shell.remove_path(&object)?;
    let optimised = file("optimised.bc");
    run(linker(&optimised)?
        .arg("--lto-O2")
        .args(bitcode_linker_arguments())
        .arg(assemble("kernels", adapt(&text_of(bitcode)?))?)
        .arg(assemble("support", support)?))?;
    let ordered = lockstep::order_lanes(&text_of(&optimised)?);
    run(linker(&object)?
        .args(["--lto-O0", "--lto-CGO3"])
        // Formatting calls through pointers, for which LLVM would set no stack aside. Our host
        // reserves by the frames' sizes, and any other gets enough for plain messages.
        .arg("-mllvm=--stack-size-section")
        .arg("-mllvm=--amdgpu-assume-external-call-stack-size=1024")
        .arg(assemble("ordered", ordered)?))?;
    Ok(shell.read_binary_file(object)?)
}

/// Makes the edits to rustc's IR that rustc cannot be asked for.
fn adapt(ir: &str) -> String {
    // A function that names no processor is compiled for the linker's. Matrix accumulators are
    // ruled out, or a kernel with indirect calls would reserve more registers than a block has.
    let named = format!(r#""target-cpu"="{ANY_PROCESSOR}""#);
    let ir = ir.replace(&named, r#""amdgpu-agpr-alloc"="0""#);
    let (mut code, mut arrays) = (String::new(), BTreeSet::new());
    for line in ir.lines() {
        if let Some([result, size, align, site]) = shared_array(line) {
            arrays.insert(format!(
                "@{site}.shared = internal addrspace(3) global [{size} x i8] poison, align {align}\n"
            ));
            code += &format!("{result} = addrspacecast ptr addrspace(3) @{site}.shared to ptr\n");
        } else if !line.contains("call void @llvm.assume(") {
            // Assumptions have served by now, and one about a local keeps it in scratch memory.
            code.extend([line, "\n"]);
        }
    }
    code + &String::from_iter(arrays)
}

/// The parts of `result = call @slabheap_shared(size, align, @site)`, which asks for the site's
/// array in the local data share.
fn shared_array(line: &str) -> Option<[&str; 4]> {
    let (call, arguments) = line.split_once("@slabheap_shared(")?;
    let mut values = arguments
        .split(',')
        .filter_map(|argument| argument.rsplit(' ').next());
    let site = arguments.split_once('@')?.1.split(' ').next()?;
    let result = call.split_once(" = ")?.0;
    Some([result, values.next()?, values.next()?, site])
}

/// [`SUPPORT`], with the parts that are repeated or that depend on the processor.
fn support_for(processor: &str) -> String {
    // Without the promise about fine-grained memory, most of these become compare-exchange loops.
    let updates = ["xchg", "add", "and", "or", "umin", "umax"].map(|update| {
        format!(
            "define hidden i64 @slabheap_{update}(ptr %flat, i64 %operand) alwaysinline {{
               %word = addrspacecast ptr %flat to ptr addrspace(1)
               %old = atomicrmw {update} ptr addrspace(1) %word, i64 %operand syncscope(\"agent\") \
                      monotonic, !amdgpu.no.fine.grained.memory !0
               ret i64 %old
             }}\n"
        )
    });
    let chiplets = ["gfx94", "gfx95", "gfx9-4"]
        .iter()
        .any(|family| processor.starts_with(family));
    // ROCm 6.0 loads version 5. Only version 6 can describe a family of processors.
    let version = if processor.ends_with("-generic") {
        600
    } else {
        500
    };
    format!(
        "{SUPPORT}{}
         define hidden i1 @slabheap_has_chiplets() alwaysinline {{ ret i1 {chiplets} }}
         !llvm.module.flags = !{{!1}}
         !1 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}\n",
        updates.concat()
    )
}
