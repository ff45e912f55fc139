//! Reads a code object, and places it in memory as ROCm's loader does.

use std::ffi::OsStr;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, RelocationTarget};
use serde::Deserialize;
use xshell::Shell;

use super::memory::Mapping;
use super::{Action, decode};

/// A module starts at a multiple of this, on which the alignment of its statics relies.
const PAGE: usize = 4096;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// What a code object's metadata says of a kernel.
#[derive(Clone, Debug, Deserialize)]
pub struct KernelMetadata {
    /// Its name.
    #[serde(rename = ".name")]
    pub name: String,
    /// Its parameters, and then those that the runtime fills in.
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    /// The bytes of scratch memory that each lane needs, besides any dynamic stack.
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch: usize,
    /// The bytes of local data share that its own arrays take.
    #[serde(rename = ".group_segment_fixed_size")]
    pub local: usize,
    /// Whether it makes calls whose depth is unknown.
    #[serde(rename = ".uses_dynamic_stack")]
    pub dynamic_stack: bool,
    /// Lanes in a wave.
    #[serde(rename = ".wavefront_size")]
    pub wave_size: usize,
    /// The most threads in a block.
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_block_size: u32,
    /// The vector registers that each lane has.
    #[serde(rename = ".vgpr_count")]
    pub registers: usize,
}

/// Where a kernel finds one argument.
#[derive(Clone, Debug, Deserialize)]
pub struct Argument {
    /// Its first byte among the arguments.
    #[serde(rename = ".offset")]
    pub offset: usize,
    /// The bytes that a launch copies.
    #[serde(rename = ".size")]
    pub size: usize,
    /// `by_value`, `global_buffer`, or a name that starts with `hidden`.
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

/// The kernels of a code object.
pub fn kernels(file: &[u8]) -> Result<Vec<KernelMetadata>> {
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "amdhsa.kernels")]
        kernels: Vec<KernelMetadata>,
    }
    // The one note has three words of header, and the name `AMDGPU` padded to two more.
    let note = Elf::parse(file)?
        .section_by_name(".note")
        .context("no metadata")?
        .data()?;
    Ok(rmp_serde::from_slice::<Metadata>(&note[20..])?.kernels)
}

/// What `objdump` makes of a code object's instructions.
pub fn disassemble(objdump: impl AsRef<OsStr>, file: &[u8]) -> Result<String> {
    let shell = Shell::new()?;
    Ok(shell
        .cmd(objdump.as_ref())
        .args(["--disassemble", "-"])
        .stdin(file)
        .read()?)
}

pub struct Instruction {
    pub text: String,
    pub size: u64,
    /// Decoded when it is first reached.
    action: OnceLock<Action>,
}

impl Instruction {
    pub fn action(&self) -> Result<&Action> {
        if let Some(action) = self.action.get() {
            return Ok(action);
        }
        let action = decode(&self.text)?;
        Ok(self.action.get_or_init(|| action))
    }
}

/// A code object, and its instructions by the word at which each starts.
pub struct Code {
    elf: Elf<'static>,
    pub kernels: Vec<KernelMetadata>,
    instructions: Vec<Option<Instruction>>,
}

impl Code {
    pub fn read(disassembly: &str, file: &'static [u8]) -> Result<Self> {
        let mut instructions = Vec::new();
        // As in `s_endpgm // 000000001F04: BF810000`.
        for line in disassembly.lines() {
            let Some((text, comment)) = line.split_once("//") else {
                continue;
            };
            let (address, words) = comment.trim().split_once(':').context("no address")?;
            instructions.resize_with(usize::from_str_radix(address, 16)? / 4, || None);
            let words = words
                .split_whitespace()
                .take_while(|word| !word.starts_with('<'));
            instructions.push(Some(Instruction {
                text: text.trim().into(),
                size: 4 * words.count() as u64,
                action: OnceLock::new(),
            }));
        }
        Ok(Self {
            elf: Elf::parse(file)?,
            kernels: kernels(file)?,
            instructions,
        })
    }
}

/// A code object in memory, with statics of its own.
pub struct Module {
    pub code: &'static Code,
    pub mapping: Mapping,
    allocation: Vec<u8>,
    /// Where in that the first page starts.
    start: usize,
}

impl Module {
    pub fn load(code: &'static Code) -> Result<Self> {
        let ends = code
            .elf
            .segments()
            .map(|segment| segment.address() + segment.size());
        let size = ends.max().unwrap_or(0) as usize;
        let mut allocation = vec![0_u8; size + PAGE];
        let start = allocation.as_ptr().align_offset(PAGE);
        let memory = &mut allocation[start..][..size];
        let mapping = Mapping::of(memory);
        for segment in code.elf.segments() {
            let data = segment.data()?;
            memory[segment.address() as usize..][..data.len()].copy_from_slice(data);
        }
        for (offset, relocation) in code.elf.dynamic_relocations().into_iter().flatten() {
            ensure!(
                relocation.target() == RelocationTarget::Absolute,
                "unknown {relocation:?}"
            );
            let address = mapping
                .addresses
                .start
                .wrapping_add_signed(relocation.addend());
            memory[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        Ok(Self {
            code,
            mapping,
            allocation,
            start,
        })
    }

    /// The memory of an exported symbol.
    pub fn symbol(&self, name: &str) -> Option<&[u8]> {
        let symbol = self
            .code
            .elf
            .dynamic_symbols()
            .find(|symbol| symbol.name() == Ok(name))?;
        Some(&self.allocation[self.start + symbol.address() as usize..][..symbol.size() as usize])
    }

    pub fn instruction(&self, address: u64) -> Result<&'static Instruction> {
        let word = address.wrapping_sub(self.mapping.addresses.start) / 4;
        let found = self
            .code
            .instructions
            .get(word as usize)
            .and_then(Option::as_ref);
        found.with_context(|| format!("no instruction starts at {address:#x}"))
    }
}
