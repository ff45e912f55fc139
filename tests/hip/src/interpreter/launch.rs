//! Starts a kernel's waves as the hardware does, and interleaves them.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::memory::{Global, Mapping, Reach};
use super::object::{KernelMetadata, Module};
use super::ones;
use super::wave::{EXEC, RUBBISH, State, TTMP, Wave, split};

pub const COMPUTE_UNITS: u64 = 4;
/// The most local data share that a block can have.
pub const LOCAL_BYTES: usize = 64 << 10;
const RESIDENT_BLOCKS: usize = 3 * COMPUTE_UNITS as usize;

/// A launch has hung if it runs this many instructions with no change to memory and no block ending.
const PATIENCE: u64 = 20_000_000;

pub struct Launch {
    pub kernel: &'static KernelMetadata,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub arguments: Vec<u8>,
    /// Bytes of local data share, besides the kernel's own.
    pub local: usize,
    /// What a kernel with a dynamic stack gets for each lane, if that is more than its own need.
    pub stack: usize,
    /// The most instructions that it may run. This ends a livelock, in which memory keeps changing.
    pub budget: u64,
}

/// The fields of a kernel descriptor that decide how a wave starts.
struct Descriptor {
    local: usize,
    entry: u64,
    resources: u32,
    properties: u32,
}

impl Descriptor {
    fn read(bytes: &[u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|index| bytes[at + index]));
        Self {
            local: word(0) as usize,
            entry: (bytes.as_ptr() as u64).wrapping_add_signed((word(16) as i32).into()),
            resources: word(52),
            properties: word(56),
        }
    }
}

struct Block {
    waves: Vec<Wave>,
    local: Vec<u8>,
}

/// The position of number `index` in `extent`.
fn position(index: u64, extent: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extent.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|part| part as u32)
}

fn volume(extent: [u32; 3]) -> u64 {
    extent.map(u64::from).iter().product()
}

impl Launch {
    /// Runs to the end, or to the first fault.
    pub fn run(&self, module: &Module, mut mappings: Vec<Mapping>, random: &mut Rng) -> Result<()> {
        let symbol = module.symbol(&format!("{}.kd", self.kernel.name));
        let descriptor = Descriptor::read(symbol.context("no kernel descriptor")?);
        let ([x, y, z], mut arguments) = (self.threads, self.arguments.clone());
        let mut packet = [0; 16];
        packet[1..6].copy_from_slice(&[
            x | y << 16,
            z,
            x * self.blocks[0],
            y * self.blocks[1],
            z * self.blocks[2],
        ]);
        let inputs = [Mapping::of(&mut packet), Mapping::of(&mut arguments)];
        let [packet, arguments] = inputs.each_ref().map(|input| input.addresses.start);
        mappings.extend(inputs.into_iter().chain([module.mapping.clone()]));
        mappings.sort_by_key(|mapping| mapping.addresses.start);
        let scratch_limit = match self.kernel.dynamic_stack {
            true => self.kernel.scratch.max(self.stack),
            false => self.kernel.scratch,
        };
        let mut global = Global {
            mappings,
            scratch_limit,
            clock: random.u32(..).into(),
            idle: 0,
            budget: self.budget,
        };

        let mut waiting =
            (0..volume(self.blocks)).map(|index| self.start(index, &descriptor, packet, arguments));
        let mut resident: Vec<Block> = waiting.by_ref().take(RESIDENT_BLOCKS).collect();
        while !resident.is_empty() {
            let index = random.usize(..resident.len());
            resident[index].take_turn(module, &mut global, random)?;
            if resident[index].waves.is_empty() {
                resident.swap_remove(index);
                resident.extend(waiting.next());
                global.idle = 0;
            }
        }
        Ok(())
    }

    fn start(&self, index: u64, descriptor: &Descriptor, packet: u64, arguments: u64) -> Block {
        // The registers that a kernel can ask for. Those that only set up scratch memory stay rubbish.
        let offered: [&[u32]; _] = [
            &[RUBBISH; 4],
            &split(packet),
            &[RUBBISH; 2],
            &split(arguments),
            &[0; 2],
        ];
        let asked = |bit: usize| descriptor.properties >> bit & 1 == 1;
        let mut first: Vec<u32> = (0..offered.len())
            .filter(|&bit| asked(bit))
            .flat_map(|bit| offered[bit])
            .copied()
            .collect();
        first.resize(descriptor.resources as usize >> 1 & 31, RUBBISH);
        let block = position(index, self.blocks);
        first.extend(
            (0..3)
                .filter(|axis| descriptor.resources >> (7 + axis) & 1 == 1)
                .map(|axis| block[axis]),
        );
        let mut scalars = [RUBBISH; 128];
        scalars[..first.len()].copy_from_slice(&first);
        // RDNA 4 looks for the block's position here.
        (scalars[TTMP + 9], scalars[TTMP + 7]) = (block[0], block[1] | block[2] << 16);

        let (width, threads) = (self.kernel.wave_size, volume(self.threads));
        let waves = (0..threads).step_by(width).zip(0..).map(|(thread, slot)| {
            let mut wave = Wave {
                state: State::Running,
                pc: descriptor.entry,
                width,
                scc: false,
                scalars,
                vectors: vec![[RUBBISH; 64]; self.kernel.registers.max(1)],
                scratch: vec![Vec::new(); width],
                compute_unit: index % COMPUTE_UNITS,
                slot,
            };
            wave.set_scalar(wave.mask(EXEC), ones((threads - thread).min(width as u64)));
            for (id, thread) in wave.vectors[0].iter_mut().zip(thread..) {
                let [x, y, z] = position(thread, self.threads);
                *id = x | y << 10 | z << 20;
            }
            wave
        });
        Block {
            waves: waves.collect(),
            local: vec![RUBBISH as u8; descriptor.local + self.local],
        }
    }
}

impl Block {
    /// Runs one wave through an access to memory, or now and then through many.
    fn take_turn(&mut self, module: &Module, global: &mut Global, random: &mut Rng) -> Result<()> {
        if self.waves.iter().all(|wave| wave.state == State::AtBarrier) {
            self.waves
                .iter_mut()
                .for_each(|wave| wave.state = State::Running);
        }
        let index = random.usize(..self.waves.len());
        let (wave, mut reach) = (
            &mut self.waves[index],
            Reach {
                global,
                local: &mut self.local,
            },
        );
        let mut accesses = if random.u8(..8) == 0 {
            random.u8(1..64)
        } else {
            1
        };
        while wave.state == State::Running && accesses > 0 {
            let (address, instruction) = (wave.pc, module.instruction(wave.pc)?);
            wave.pc += instruction.size;
            reach.global.idle += 1;
            reach.global.budget -= 1;
            let mut step = || {
                ensure!(reach.global.idle < PATIENCE, "the kernel hangs");
                ensure!(reach.global.budget > 0, "the kernel is over its budget");
                instruction.action()?(wave, &mut reach)
            };
            step().with_context(|| {
                format!(
                    "at {:#x}, `{}`",
                    address - module.mapping.addresses.start,
                    instruction.text
                )
            })?;
            if wave.state == State::Yielding {
                (wave.state, accesses) = (State::Running, accesses - 1);
            }
        }
        if wave.state == State::Ended {
            self.waves.swap_remove(index);
        }
        Ok(())
    }
}
