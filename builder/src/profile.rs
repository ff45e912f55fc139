//! What an image has beside its kernels' plain code.

use std::env;

use xshell::Cmd;

use crate::{Error, Result, Target};

/// The environment variable that chooses a build script's profile.
pub(crate) const PROFILE_VARIABLE: &str = "SLABHEAP_PROFILE";

/// How a kernel crate is compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Profile {
    #[default]
    Release,
    /// The same code, with line tables.
    Lines,
    /// Line tables, debug assertions and overflow checks, and on the CPU the sanitizer's calls.
    Checked,
}

impl Profile {
    pub fn from_env() -> Result<Self> {
        env::var(PROFILE_VARIABLE).map_or(Ok(Self::Release), |name| Self::named(&name))
    }

    pub fn named(name: &str) -> Result<Self> {
        match name {
            "" | "release" => Ok(Self::Release),
            "lines" => Ok(Self::Lines),
            "checked" => Ok(Self::Checked),
            _ => Err(Error::UnknownProfile(name.into())),
        }
    }

    pub fn is_sanitized(self, target: &Target) -> bool {
        self == Self::Checked && *target == Target::Cpu
    }

    pub fn rustflags(self, target: &Target) -> &'static [&'static str] {
        match self.is_sanitized(target) {
            true => &[
                "--cfg=slabheap_sanitizer",
                "-Zsanitizer=thread",
                // `core` is the precompiled one, and the device crate has the sanitizer's runtime.
                "-Cunsafe-allow-abi-mismatch=sanitizer",
                "-Zexternal-clangrt",
                // The simulator follows frame pointers, which `core` has too.
                "-Cforce-frame-pointers",
                "-Cllvm-args=-tsan-instrument-func-entry-exit=false",
                "-Cllvm-args=-tsan-distinguish-volatile",
                // Or no index into a local array would be checked.
                "-Cllvm-args=-tsan-omit-by-pointer-capturing=false",
            ],
            false => &[],
        }
    }

    /// Changes what `cargo` has of the release profile.
    pub fn apply<'a>(self, mut cargo: Cmd<'a>, target: &Target) -> Cmd<'a> {
        let lines = match (self, target) {
            (Self::Release, _) => "false",
            // More would make the driver compile for a debugger, without optimising.
            (_, Target::Nvptx) => "line-directives-only",
            _ => "line-tables-only",
        };
        cargo = cargo.env("CARGO_PROFILE_RELEASE_DEBUG", lines);
        if self == Self::Checked {
            for check in ["debug-assertions", "overflow-checks"] {
                // A thread must not panic inside the allocator.
                let spared =
                    format!("--config=profile.release.package.slabheap-device.{check}=false");
                cargo = cargo.args([format!("--config=profile.release.{check}=true"), spared]);
            }
        }
        if self.is_sanitized(target) {
            // More would merge the lines of accesses, and drop those that are wrong.
            cargo = (cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1")).env("RUSTC_BOOTSTRAP", "1");
        }
        cargo
    }
}
