//! What can go wrong in a build or a set-up.

use std::path::PathBuf;

use crate::Target;
use crate::toolchain::RELEASE;

/// The result of a build or a set-up.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build or a set-up failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel crate did not compile.
    #[error("could not compile `{name}` for {target}\n{diagnostics}")]
    Compile {
        /// The package's name.
        name: String,
        /// What it was compiled for.
        target: Target,
        /// What cargo printed.
        diagnostics: String,
    },
    /// An image uses a function or a static that nothing defines.
    #[error("undefined symbol `{symbol}`, which `{user}` uses")]
    UndefinedSymbol {
        /// Its name.
        symbol: String,
        /// One of the functions or statics that use it.
        user: String,
    },
    /// LLVM could not read, link or compile an image.
    #[error("{0}")]
    Llvm(String),
    /// rustc printed a malformed description of a target.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// A `Cargo.toml` is malformed, or is not a package's.
    #[error("{}: {problem}", path.display())]
    Manifest {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// `SLABHEAP_TARGETS` holds a word that names no target.
    #[error("unknown target `{0}`: choose among nvptx, amdgpu, cpu and AMD names such as gfx942")]
    UnknownTarget(String),
    /// `SLABHEAP_PROFILE` holds a word that names no profile.
    #[error("unknown profile `{0}`: choose release, lines or checked")]
    UnknownProfile(String),
    /// There is no device toolchain.
    #[error("no device toolchain (Rust {RELEASE} with rust-src): `slabheap setup` installs one")]
    NotSetUp,
    /// No installer could provide a device toolchain.
    #[error(
        "found no Rust {RELEASE} with rust-src, and neither rustup nor micromamba installed it"
    )]
    NoToolchain,
    /// The user has no home directory to hold the cache.
    #[error(transparent)]
    NoHome(#[from] etcetera::HomeDirError),
    /// The directory of a nested build could not be locked.
    #[error("could not lock {0}: {1}")]
    Lock(PathBuf, std::io::Error),
    /// A command or a file operation failed.
    #[error(transparent)]
    Shell(#[from] xshell::Error),
}

impl Error {
    pub(crate) fn compile(name: &str, target: &Target, diagnostics: impl ToString) -> Self {
        Self::Compile {
            name: name.into(),
            target: target.clone(),
            diagnostics: diagnostics.to_string(),
        }
    }
}
