//! What a kernel crate can be compiled for.

use std::{env, fmt};

use crate::{Error, Result, amdgpu, nvptx};

/// The environment variable that narrows or changes the targets.
pub(crate) const TARGETS_VARIABLE: &str = "SLABHEAP_TARGETS";

/// CDNA 2, CDNA 3, and the families RDNA 3 and RDNA 4.
const AMD_PROCESSORS: [&str; 4] = ["gfx90a", "gfx942", "gfx11-generic", "gfx12-generic"];

/// Keeps a function with large locals, such as the end of a sort, out of the frame of a recursive
/// one, where they would be on the stack once for each level.
pub(crate) const RECURSIVE_INLINING: &str = "--recursive-inline-max-stacksize=64";

/// What one image of a kernel crate runs on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// PTX for NVIDIA GPUs from `sm_70` on.
    Nvptx,
    /// A code object for the AMD processor of this name, such as `gfx942`.
    Amdgpu(String),
    /// A `no_std` shared library for the CPU back end.
    Cpu,
}

impl Target {
    /// The default list. It has no AMD processor, since each adds about half to a build.
    pub const DEFAULT: &str = "nvptx";
    /// The list of NVIDIA, gfx90a, gfx942, RDNA 3 and RDNA 4.
    pub const ALL: &str = "nvptx,amdgpu";

    /// The targets that `SLABHEAP_TARGETS` lists, such as `nvptx,gfx1201`, or else those that
    /// `default` does. The CPU is always among them.
    pub fn selected(default: &str) -> Result<Vec<Self>> {
        Self::parse_list(env::var(TARGETS_VARIABLE).as_deref().unwrap_or(default))
    }

    fn parse_list(list: &str) -> Result<Vec<Self>> {
        let mut targets = vec![Self::Cpu];
        for word in list.split([',', ' ']) {
            match word {
                "" | "cpu" => {}
                "nvptx" => targets.push(Self::Nvptx),
                "amdgpu" => targets.extend(AMD_PROCESSORS.map(|name| Self::Amdgpu(name.into()))),
                _ if is_amd_processor(word) => targets.push(Self::Amdgpu(word.into())),
                _ => return Err(Error::UnknownTarget(word.into())),
            }
        }
        targets.sort();
        targets.dedup();
        Ok(targets)
    }

    /// The name of the directory where rustc compiles for it. AMD processors share one.
    pub fn build_name(&self) -> String {
        match self {
            Self::Amdgpu(_) => "amdgpu".into(),
            _ => self.to_string(),
        }
    }

    /// The flags of every crate in an image, `core` included.
    pub(crate) fn rustflags(&self) -> Vec<String> {
        let gpu = |processor: &str| {
            vec![
                format!("-Ctarget-cpu={processor}"),
                // Enabled from here so that kernel crates hold no nightly attribute.
                "-Zcrate-attr=feature(abi_gpu_kernel)".into(),
                format!("-Cllvm-args={RECURSIVE_INLINING}"),
                // This pass copies barriers and warp operations into both arms of a branch.
                "-Zmir-enable-passes=-JumpThreading".into(),
                "-Aunused_features".into(),
                "-Aduplicate_features".into(),
            ]
        };
        let mut flags = match self {
            Self::Nvptx => gpu(nvptx::PROCESSOR),
            Self::Amdgpu(_) => {
                // Of two kernels with the same code, one would be only an alias.
                let no_aliases = "-Zmerge-functions=trampolines".into();
                [gpu(amdgpu::ANY_PROCESSOR), vec![no_aliases]].concat()
            }
            Self::Cpu => Vec::new(),
        };
        flags.push("--cfg=slabheap_image".into());
        flags
    }

    /// The further flags of the crate that links an image, and of `core`.
    pub(crate) fn linking_rustflags(&self) -> Vec<String> {
        match self {
            Self::Nvptx => Vec::new(),
            Self::Amdgpu(_) => Vec::from(amdgpu::INLINING.map(|it| format!("-Cllvm-args={it}"))),
            // A shared library may leave symbols undefined, and then fails only when it is loaded.
            Self::Cpu if cfg!(target_os = "linux") => vec!["-Clink-arg=-Wl,--no-undefined".into()],
            Self::Cpu => Vec::new(),
        }
    }

    /// All the flags of `core` and `alloc`.
    pub(crate) fn library_rustflags(&self) -> Vec<String> {
        // The last keeps generic code as it is where `core` is compiled for size.
        let own = [
            "-Zforce-unstable-if-unmarked",
            "--cap-lints=warn",
            "-Zinline-mir",
        ]
        .map(String::from);
        [self.rustflags(), self.linking_rustflags(), own.into()].concat()
    }
}

fn is_amd_processor(word: &str) -> bool {
    word.starts_with("gfx") && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvptx => "nvptx",
            Self::Amdgpu(processor) => processor,
            Self::Cpu => "cpu",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_list_holds_the_cpu_and_each_target_once() {
        for (list, expected) in [
            ("", "cpu"),
            ("cpu, nvptx", "nvptx cpu"),
            (
                "amdgpu,gfx942,gfx1201",
                "gfx11-generic gfx12-generic gfx1201 gfx90a gfx942 cpu",
            ),
        ] {
            let targets = Target::parse_list(list).unwrap();
            let names: Vec<_> = targets.iter().map(Target::to_string).collect();
            assert_eq!(names.join(" "), expected);
        }
    }

    #[test]
    fn an_unknown_word_is_named() {
        for word in ["cuda", "gfx/../x"] {
            let error = Target::parse_list(&format!("nvptx,{word}")).unwrap_err();
            assert!(error.to_string().contains(word), "{error}");
        }
    }
}
