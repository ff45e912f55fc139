//! What the images hold, and what is refused. `tests/conformance` checks what they compute.

use std::fs;

use slabheap_build::Target;

use crate::{KERNELS, Outcome, Project};

pub fn ptx_is_whole_and_limited() -> Outcome {
    let project = Project::new(KERNELS)?;
    project.build("nvptx", &[("RUSTUP_TOOLCHAIN", "no-such-toolchain")])?;
    let ptx = project.image("nvptx")?;
    for expected in [
        ".version 7.3",
        ".target sm_70",
        ".entry spell(",
        ")\n.maxnreg 40\n{",
    ] {
        assert!(ptx.contains(expected), "no {expected:?} in\n{ptx}");
    }
    assert!(!ptx.contains(".extern"), "an undefined symbol in\n{ptx}");
    Ok(())
}

pub fn amd_kernels_take_structs_by_value() -> Outcome {
    let project = Project::new(KERNELS)?;
    project.build("gfx942", &[])?;
    // The arguments are described in MessagePack, where a number under 128 is one byte.
    let code = fs::read(project.file("out/some_kernels.gfx942"))?;
    let sizes: Vec<u8> = (code.windows(7))
        .filter_map(|window| Some(window.strip_prefix(b"\xa5.size")?[0]))
        .collect();
    assert_eq!(sizes[..5], [1, 16, 16, 10, 8]);
    Ok(())
}

pub fn atomics_keep_their_ordering() -> Outcome {
    // The instructions that order, in the order that they come.
    let cases = [
        (
            "U32",
            "swap(1, Acquire)",
            "atom.acquire.sys.global.exch.b32",
        ),
        (
            "U64",
            "fetch_sub(1, Release)",
            "atom.release.sys.global.add.u64",
        ),
        (
            "I32",
            "fetch_max(1, AcqRel)",
            "atom.acq_rel.sys.global.max.s32",
        ),
        (
            "U8",
            "fetch_or(1, SeqCst)",
            "fence.sc.sys atom.acquire.sys.global.or.b32",
        ),
        (
            "U16",
            "swap(1, Acquire)",
            "ld.relaxed.sys.global.b32 atom.relaxed.sys.global.cas.b32 fence.acq_rel.sys",
        ),
        (
            "U32",
            "fetch_add(1, Relaxed)",
            "atom.relaxed.sys.global.add.u32",
        ),
        (
            "U32",
            "load(Relaxed); compiler_fence(SeqCst)",
            "ld.relaxed.sys.global.b32",
        ),
    ];
    let kernels = cases.iter().zip(0..).map(|((width, call, _), n)| {
        format!("#[kernel] pub fn case{n}(a: &Atomic{width}) {{ a.{call}; }}\n")
    });
    let imports = "use core::sync::atomic::{Ordering::*, *};\n";
    let project = Project::new(&format!("{KERNELS}{imports}{}", String::from_iter(kernels)))?;
    project.build("nvptx", &[])?;
    let ptx = project.image("nvptx")?;
    for ((_, call, expected), n) in cases.into_iter().zip(0..) {
        let (_, rest) = ptx.split_once(&format!(".entry case{n}(")).ok_or(call)?;
        let words = rest.split_whitespace().take_while(|&word| word != "ret;");
        let ordering = words.filter(|it| it.contains(".sys") || it.contains("isspacep"));
        let found = Vec::from_iter(ordering.map(|word| word.trim_end_matches(';')));
        assert_eq!(found.join(" "), expected, "{call}");
    }
    Ok(())
}

pub fn an_undefined_symbol_is_named(target: &Target) -> Outcome {
    let kernel =
        "unsafe extern \"C\" { safe fn nowhere(); }\n#[kernel] pub fn hopeful() { nowhere() }";
    let project = Project::new(&format!("{KERNELS}{kernel}"))?;
    // A build script would stop at the CPU's image.
    let work_dir = project.file("../../../slabheap");
    let error = slabheap_build::compile_image(&project.file(""), target, &work_dir).unwrap_err();
    let error = error.to_string();
    assert!(
        error.contains("undefined") && error.contains("nowhere") && error.contains("hopeful"),
        "{error}"
    );
    Ok(())
}

pub fn too_many_bytes_of_parameters_name_the_kernel() -> Outcome {
    let kernels = "#[kernel] pub fn fits(_: u8, _: [u64; 511]) {}\n\
                   #[kernel] pub fn bulky(_: u8, _: [u64; 511], _: u8) {}";
    let run = Project::new(&format!("{KERNELS}{kernels}"))?.try_build("cpu", &[])?;
    assert!(!run.succeeded);
    assert!(
        run.stderr
            .contains("kernel `bulky` take more than 4,096 bytes"),
        "{}",
        run.stderr
    );
    assert!(!run.stderr.contains("`fits`"), "{}", run.stderr);
    Ok(())
}
