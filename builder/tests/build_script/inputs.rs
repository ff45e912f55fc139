//! What an image depends on: features, the environment, and where the tools and the sources are.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use slabheap_build::Toolchain;

use crate::{KERNELS, Outcome, Project};

/// A kernel for each feature, by whose name an image shows what it was built with.
const BY_FEATURE: &str = "#[cfg(feature = \"usual\")] #[kernel] pub fn with_usual() {}\n\
                          #[cfg(feature = \"wide\")] #[kernel] pub fn with_wide() {}";

fn features_of(project: &Project, target: &str) -> Outcome<String> {
    let image = project.image(target)?;
    let present = ["usual", "wide"].into_iter();
    let present = present.filter(|name| image.contains(&format!("with_{name}")));
    Ok(Vec::from_iter(present).join(" "))
}

pub fn features_follow_the_program() -> Outcome {
    let project = Project::new(&format!("{KERNELS}{BY_FEATURE}"))?;
    let renamed = "dependencies.k = { package = 'some-kernels', path = '..', default-features = false }\n\
                   features = { f64 = ['k/wide'], other = [] }";
    let by_platform = "dependencies.some-kernels = { path = '..', default-features = false }\n\
        target.'cfg(target_family = \"unix\")'.dependencies.some-kernels = { path = '..', default-features = false, features = ['wide'] }\n\
        target.'cfg(windows)'.dependencies.some-kernels.path = '..'";
    let inherited = "workspace.dependencies.some-kernels = { path = '..', features = ['wide'] }\n\
                     dependencies.some-kernels.workspace = true";
    for (tables, own, expected) in [
        ("", "", "usual"),
        (renamed, "other", ""),
        (renamed, "f64,other", "wide"),
        (by_platform, "", "wide"),
        (inherited, "", "usual wide"),
    ] {
        project.set_program(tables)?;
        let run = project.build("cpu", &[("CARGO_CFG_FEATURE", own)])?;
        assert_eq!(features_of(&project, "cpu")?, expected, "{tables}");
        assert!(
            run.stdout.contains("program/Cargo.toml\n"),
            "{}",
            run.stdout
        );
    }
    Ok(())
}

/// Cargo keeps the products of each set of features, so going back compiles nothing.
pub fn no_image_is_stale() -> Outcome {
    let project = Project::new(&format!("{KERNELS}{BY_FEATURE}"))?;
    for (features, expected) in [("[]", "usual"), ("['wide']", "usual wide"), ("[]", "usual")] {
        project.set_program(&format!(
            "dependencies.some-kernels = {{ path = '..', features = {features} }}"
        ))?;
        project.build("nvptx", &[])?;
        assert_eq!(features_of(&project, "nvptx")?, expected);
    }
    Ok(())
}

pub fn a_variable_that_the_source_reads_is_watched() -> Outcome {
    let source =
        format!("{KERNELS}pub const SETTING: Option<&str> = option_env!(\"KERNEL_SETTING\");");
    let run = Project::new(&source)?.build("cpu", &[])?;
    assert!(
        run.stdout
            .contains("cargo::rerun-if-env-changed=KERNEL_SETTING\n"),
        "{}",
        run.stdout
    );
    Ok(())
}

pub fn warnings_show_when_the_build_succeeds() -> Outcome {
    let source =
        KERNELS.replace("#![deny(warnings)]", "") + "#[cfg(slabheap_image)] fn forgotten() {}";
    let project = Project::new(&source)?;
    // The second time, cargo compiles nothing.
    for _ in 0..2 {
        let run = project.build("cpu", &[])?;
        let expected = "cargo::warning=warning: function `forgotten` is never used";
        assert!(run.stdout.contains(expected), "{}", run.stdout);
    }
    Ok(())
}

/// As under Nix, where rustc's sysroot has no programs.
pub fn cargo_may_lie_outside_the_sysroot() -> Outcome {
    let project = Project::new(KERNELS)?;
    let (real, bare) = (
        Toolchain::host()?.sysroot().join("bin/rustc"),
        project.file("bare"),
    );
    let script = format!(
        "#!/bin/sh\n[ \"$*\" = '--print sysroot' ] && exec echo {bare:?}\nexec {real:?} \"$@\"\n"
    );
    project.write("rustc", &script)?;
    fs::set_permissions(project.file("rustc"), Permissions::from_mode(0o755))?;
    let rustc = project.file("rustc").display().to_string();
    project.build("cpu", &[("RUSTC", &rustc), ("CARGO", env!("CARGO"))])?;
    assert_eq!(project.spell()?, 1789);
    Ok(())
}

/// `cargo vendor` replaces the registry by a directory that lacks the standard library's crates.
pub fn vendored_dependencies_serve() -> Outcome {
    let project = Project::new(
        "#![no_std]\n\
         #[unsafe(no_mangle)] pub fn twice(x: u32) -> u32 { vendored::twice(x) }\n\
         #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }",
    )?;
    for (name, text) in [
        (
            "Cargo.toml",
            "package = { name = 'some-kernels', edition = '2024' }\nlib.path = 'lib.rs'\ndependencies.vendored = '1'",
        ),
        (
            ".cargo/config.toml",
            "source.crates-io.replace-with = 'own'\nsource.own.directory = 'vendor'",
        ),
        ("Cargo.lock", "version = 4"),
        (
            "vendor/vendored/Cargo.toml",
            "package = { name = 'vendored', version = '1.0.0' }",
        ),
        ("vendor/vendored/.cargo-checksum.json", r#"{"files": {}}"#),
        (
            "vendor/vendored/src/lib.rs",
            "#![no_std]\npub fn twice(x: u32) -> u32 { x << 1 }",
        ),
    ] {
        project.write(name, text)?;
    }
    project.build("nvptx", &[])?;
    assert!(project.image("nvptx")?.contains("twice("));
    Ok(())
}
