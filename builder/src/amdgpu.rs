//! From one build of a kernel crate to a code object for each AMD processor.
//!
//! rustc compiles `core` and the kernels once, for no processor in particular, and stops at LLVM
//! bitcode. Only LLVM's back end runs again for each processor.

use std::path::Path;

use xshell::{Cmd, Shell};

use crate::{Error, Result, Target, Toolchain};

/// The processor that rustc is told of. LLVM assumes no wave size for it.
pub(crate) const ANY_PROCESSOR: &str = "generic-hsa";

/// What makes `cargo rustc` leave the whole crate as one file of bitcode.
pub(crate) const BITCODE_ARGUMENTS: [&str; 5] = [
    "--crate-type=cdylib",
    "--",
    "-Clinker-plugin-lto",
    "-Clink-arg=--lto-emit-llvm",
    "-Clink-arg=--undefined-version",
];

const SUPPORT: &str = include_str!("amdgpu.ll");

/// Compiles `bitcode` for `processor`, unless that was done since it last changed.
pub(crate) fn code_object(
    shell: &Shell,
    toolchain: &Toolchain,
    bitcode: &Path,
    processor: &str,
) -> Result<Vec<u8>> {
    let file = |extension| bitcode.with_extension(format!("{processor}.{extension}"));
    let (kernels, support, object) = (file("bc"), file("ll"), file("hsaco"));
    let support_text = support_for(processor);
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if modified(&object) > modified(bitcode)
        && shell
            .read_file(&support)
            .is_ok_and(|text| text == support_text)
    {
        return Ok(shell.read_binary_file(object)?);
    }

    let tool = |name| toolchain.llvm_tool(name).map(|tool| shell.cmd(tool));
    let run = |command: Cmd| {
        let output = command.quiet().ignore_status().output()?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(Error::Compile {
                name: bitcode.display().to_string(),
                target: Target::Amdgpu(processor.into()),
                diagnostics: String::from_utf8_lossy(&output.stderr).into(),
            }),
        }
    };
    shell.remove_path(&object)?;
    shell.write_file(&support, support_text)?;
    run(tool("llvm-as")?.arg(&support).arg("-o").arg(file("ll.bc")))?;

    let text = run(tool("llvm-dis")?.arg(bitcode).args(["-o", "-"]))?;
    shell.write_file(file("kernels.ll"), adapt(&String::from_utf8_lossy(&text)))?;
    run(tool("llvm-as")?
        .arg(file("kernels.ll"))
        .arg("-o")
        .arg(&kernels))?;

    run(tool("rust-lld")?
        .args(["-flavor", "gnu", "-shared", "--no-undefined", "-Bsymbolic"])
        .args(["--lto-O2", "--lto-CGO3"])
        // Formatting calls through pointers, for which LLVM would set no stack aside.
        .args(["-mllvm", "--amdgpu-assume-external-call-stack-size=1024"])
        .arg(format!("--plugin-opt=mcpu={processor}"))
        .args([kernels, file("ll.bc")])
        .arg("-o")
        .arg(&object))?;
    Ok(shell.read_binary_file(object)?)
}

/// Makes the edits to rustc's IR that rustc cannot be asked for.
fn adapt(ir: &str) -> String {
    // A function that names no processor is compiled for the linker's. Matrix accumulators are
    // ruled out, or a kernel with indirect calls would reserve more registers than a block has.
    let named = format!(r#""target-cpu"="{ANY_PROCESSOR}""#);
    let ir = ir.replace(&named, r#""amdgpu-agpr-alloc"="0""#);
    let (mut code, mut arrays) = (String::new(), String::new());
    for (number, line) in ir.lines().enumerate() {
        if let Some((result, size, align)) = shared_array(line) {
            arrays += &format!(
                "@shared.{number} = internal addrspace(3) global [{size} x i8] poison, align {align}\n"
            );
            code += &format!("{result} = addrspacecast ptr addrspace(3) @shared.{number} to ptr\n");
        } else if !line.contains("call void @llvm.assume(") {
            // Assumptions have served by now, and one about a local keeps it in scratch memory.
            code.extend([line, "\n"]);
        }
    }
    code + &arrays
}

/// The parts of `result = call @slabheap_shared(size, align, ..)`, which asks for an array in the
/// local data share.
fn shared_array(line: &str) -> Option<(&str, &str, &str)> {
    let (call, arguments) = line.split_once("@slabheap_shared(")?;
    let mut values = arguments
        .split(',')
        .filter_map(|argument| argument.rsplit(' ').next());
    Some((call.split_once(" = ")?.0, values.next()?, values.next()?))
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
