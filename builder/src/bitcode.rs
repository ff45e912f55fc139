//! What rustc makes of a kernel crate for a GPU, and turning that into an image.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use xshell::Shell;

use crate::llvm::Module;
use crate::passes::atomics::{self, Dialect};
use crate::passes::{descriptors, routines, spaces};
use crate::{Error, Result, Target, Toolchain, amdgpu, nvptx};

/// For `llc`, on both vendors. Straight-line strength reduction takes `p[x + 1]` for `p[x]` and one
/// more, also where `x + 1` wraps, which breaks `sort` (llvm/llvm-project#204278).
pub const BACK_END_OPTIONS: [&str; 3] = ["-O3", "--opt-disable=slsr", "--opt-bisect-verbose=false"];

/// Whether an image may leave symbols for a later link to define.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Externs {
    Refused,
    Allowed,
}

/// The members of rustc's static library, on their way to one target's image.
pub struct Bitcode<'a> {
    pub toolchain: &'a Toolchain,
    /// All crates but one, linked and optimised.
    program: &'a [u8],
    /// That one, `compiler_builtins`.
    builtins: Vec<Vec<u8>>,
    pub externs: Externs,
    /// The directory of this image's files.
    dir: PathBuf,
}

/// The image of the static `library` for a GPU `target`. It is kept beside the library, with a hash
/// of all that it depends on.
pub fn image(
    toolchain: &Toolchain,
    library: &Path,
    target: &Target,
    externs: Externs,
) -> Result<Vec<u8>> {
    let shell = Shell::new()?;
    let archive = shell.read_binary_file(library)?;
    let mut hasher = DefaultHasher::new();
    // The archive names the compiler's version.
    (&archive, externs, env!("SLABHEAP_BUILDER_HASH")).hash(&mut hasher);
    let dir = library.with_extension(target.to_string());
    let kept = dir.join(format!("{:016x}", hasher.finish()));
    if kept.exists() {
        return Ok(shell.read_binary_file(kept)?);
    }

    shell.remove_path(&dir)?;
    let bitcode = Bitcode::unpack(toolchain, &archive, externs, shell.create_dir(&dir)?)?;
    let image = match target {
        Target::Amdgpu(processor) => amdgpu::code_object(&bitcode, processor)?,
        _ => nvptx::ptx(&bitcode)?,
    };
    // A link appears whole or not at all, also if the build is interrupted.
    shell.write_file(dir.join("image"), &image)?;
    shell.hard_link(dir.join("image"), kept)?;
    Ok(image)
}

impl<'a> Bitcode<'a> {
    fn unpack(
        toolchain: &'a Toolchain,
        archive: &'a [u8],
        externs: Externs,
        dir: PathBuf,
    ) -> Result<Self> {
        let unreadable =
            |error: object::Error| Error::Llvm(format!("cannot read rustc's library: {error}"));
        let (mut programs, mut builtins) = (Vec::new(), Vec::new());
        for member in ArchiveFile::parse(archive).map_err(unreadable)?.members() {
            let member = member.map_err(unreadable)?;
            let data = member.data(archive).map_err(unreadable)?;
            match member.name().starts_with(b"compiler_builtins-") {
                true => builtins.push(data.to_vec()),
                false => programs.push(data),
            }
        }
        let [program] = programs[..] else {
            let count = programs.len();
            return Err(Error::Llvm(format!(
                "rustc's library has {count} modules, not one"
            )));
        };
        Ok(Self {
            toolchain,
            program,
            builtins,
            externs,
            dir,
        })
    }

    /// The program, with what the device crate leaves to the builder on every GPU.
    pub fn parse(&self, dialect: &Dialect) -> Result<Module> {
        let mut module = Module::parse(self.toolchain, self.program)?;
        descriptors::drop_unused_upkeep(&mut module)?;
        routines::link(&mut module, &self.builtins)?;
        spaces::resolve(&mut module)?;
        atomics::define(&mut module, dialect)?;
        Ok(module)
    }

    /// What one of LLVM's tools makes of a `file`. They are processes of their own, since a back
    /// end that fails ends its process.
    pub fn run_tool(&self, name: &str, options: &[&str], file: &[u8]) -> Result<Vec<u8>> {
        let shell = Shell::new()?;
        let (input, output) = (self.dir.join("input"), self.dir.join("output"));
        shell.write_file(&input, file)?;
        let tool = shell.cmd(self.toolchain.llvm_tool(name)?).args(options);
        let run = tool
            .arg(input)
            .arg("-o")
            .arg(&output)
            .quiet()
            .ignore_status()
            .output()?;
        if !run.status.success() {
            let report = String::from_utf8_lossy(&run.stderr);
            let before_backtrace = report.split("Stack dump:").next().unwrap_or_default();
            return Err(Error::Llvm(before_backtrace.trim_end().into()));
        }
        Ok(shell.read_binary_file(output)?)
    }
}
