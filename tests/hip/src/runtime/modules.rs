//! Loading code objects, and launching their kernels.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::slice;
use std::sync::Arc;

use super::Error::{InvalidHandle, InvalidImage, InvalidValue, NoBinaryForGpu, NotFound};
use super::{Answer, Handle, Runtime, put, require, setting};
use crate::KernelMetadata;
use crate::interpreter::launch::{LOCAL_BYTES, Launch};
use crate::interpreter::memory::Mapping;
use crate::interpreter::object::{Code, Module, disassemble};

#[derive(Default)]
pub struct Modules {
    /// By the address of the image, since disassembling is slow.
    read: HashMap<usize, &'static Code>,
    loaded: HashMap<Handle, Arc<Module>>,
    functions: HashMap<Handle, (Handle, &'static KernelMetadata)>,
}

impl Runtime {
    /// The image ends with its section headers, and its flags name the processor.
    unsafe fn load(&mut self, image: *const u8) -> Answer<Module> {
        let field = |at, bits: u32| unsafe { image.add(at).cast::<usize>().read_unaligned() } & usize::MAX >> (64 - bits);
        require(field(0, 32) == 0x464C_457F, InvalidImage)?;
        let (processor, has_families) = (self.processor.as_str(), self.version >= 60_400_000);
        let fits = match field(48, 8) {
            0x3F => processor == "gfx90a",
            0x4C => processor == "gfx942",
            0x54 => processor.starts_with("gfx11") && has_families,
            0x59 => processor.starts_with("gfx12") && has_families,
            _ => false,
        };
        require(fits, NoBinaryForGpu)?;

        let file =
            unsafe { slice::from_raw_parts(image, field(40, 64) + field(58, 16) * field(60, 16)) };
        let code = self.modules.read.entry(image.addr()).or_insert_with(|| {
            let objdump: String = setting("STAND_IN_OBJDUMP", "llvm-objdump".into());
            let mut text = disassemble(objdump, file).unwrap();
            if let Some((old, new)) = setting("STAND_IN_FAULT", String::new()).split_once("=>") {
                text = text.replace(old, new);
            }
            Box::leak(Box::new(Code::read(&text, file).unwrap()))
        });
        Ok(Module::load(code).unwrap())
    }

    fn module(&self, module: Handle) -> Answer<&Arc<Module>> {
        self.modules.loaded.get(&module).ok_or(InvalidHandle)
    }

    fn function(&self, function: Handle) -> Answer<(Handle, &'static KernelMetadata)> {
        self.modules
            .functions
            .get(&function)
            .copied()
            .ok_or(InvalidHandle)
    }

    fn run(&mut self, module: &Module, launch: &Launch) {
        let mappings = self.allocations.values().map(|allocation| Mapping {
            addresses: allocation.addresses.clone(),
            fine_grained: self.is_fine_grained(allocation),
        });
        if !self.has_faulted()
            && let Err(fault) = launch.run(module, mappings.collect(), &mut self.random)
        {
            eprintln!(
                "stand-in: `{}` on {} faulted {fault:#}",
                launch.kernel.name, self.processor
            );
            self.fault();
        }
    }
}

/// Copies as many bytes of each parameter as the metadata says. The hidden ones stay 0.
unsafe fn pack(kernel: &KernelMetadata, parameters: *const *const u8) -> Vec<u8> {
    let end = kernel
        .arguments
        .last()
        .map_or(0, |last| last.offset + last.size);
    // A scalar load may run on past the last.
    let mut packed = vec![0; end + 64];
    let explicit = kernel
        .arguments
        .iter()
        .filter(|argument| !argument.kind.starts_with("hidden"));
    for (index, argument) in explicit.enumerate() {
        unsafe {
            packed[argument.offset..]
                .as_mut_ptr()
                .copy_from(*parameters.add(index), argument.size)
        };
    }
    packed
}

calls! {
    runtime;
    fn hipModuleLoadDataEx(module: *mut Handle, image: *const u8, options: c_uint, _: usize, _: usize) {
        let loaded = Arc::new(runtime.load(image)?);
        put(module, runtime.new_handle())?;
        runtime.modules.loaded.insert(*module, loaded)
    }
    fn hipModuleUnload(module: Handle) { runtime.modules.loaded.remove(&module).ok_or(InvalidHandle)? }
    fn hipModuleGetGlobal(address: *mut *const u8, bytes: *mut usize, module: Handle, name: *const c_char) {
        let symbol = runtime.module(module)?.symbol(&CStr::from_ptr(name).to_string_lossy()).ok_or(NotFound)?;
        put(address, symbol.as_ptr())?;
        _ = put(bytes, symbol.len())
    }
    fn hipModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) {
        let mut kernels = runtime.module(module)?.code.kernels.iter();
        let kernel = kernels.find(|kernel| kernel.name.as_bytes() == CStr::from_ptr(name).to_bytes()).ok_or(NotFound)?;
        put(function, runtime.new_handle())?;
        runtime.modules.functions.insert(*function, (module, kernel))
    }
    fn hipFuncGetAttribute(value: *mut c_uint, attribute: c_int, function: Handle) {
        let kernel = runtime.function(function)?.1;
        put(value, match attribute {
            0 => kernel.max_block_size,
            1 => kernel.local as u32,
            _ => return Err(InvalidValue),
        })?
    }
    fn hipModuleLaunchKernel(
        function: Handle, blocks_x: u32, blocks_y: u32, blocks_z: u32, x: u32, y: u32, z: u32,
        local: c_uint, stream: Handle, parameters: *const *const u8, extra: usize,
    ) {
        let (module, kernel) = runtime.function(function)?;
        let (blocks, threads) = ([blocks_x, blocks_y, blocks_z], [x, y, z]);
        let fits = |axis: usize| blocks[axis].checked_mul(threads[axis]).is_some_and(|all| all != 0);
        require((0..3).all(fits) && x * y * z <= kernel.max_block_size && kernel.local + local as usize <= LOCAL_BYTES, InvalidValue)?;
        // ROCm 6 silently gives a lane no more than this.
        let most = if runtime.is_rocm_7() { usize::MAX } else { 16 << 10 };
        let (arguments, stack) = (pack(kernel, parameters), runtime.stack_size.min(most));
        let launch = Launch { kernel, blocks, threads, arguments, local: local as usize, stack, budget: runtime.budget };
        let module = runtime.module(module)?.clone();
        runtime.queue(stream, move |runtime| runtime.run(&module, &launch))?
    }
}
