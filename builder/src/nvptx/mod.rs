//! From rustc's bitcode to PTX.

mod atomics;
mod narrow;
mod signs;
mod statics;

use crate::bitcode::{BACK_END_OPTIONS, Bitcode, Externs};
use crate::passes::rewrite::rewrite;
use crate::passes::{descriptors, stack, symbols};
use crate::{Error, Result};

/// Volta, the first with scoped atomics, `match.sync` and lanes that can wait for each other.
pub const PROCESSOR: &str = "sm_70";
/// PTX 7.3 has `stacksave` and pointers in packed statics. It loads from CUDA 11.3 on.
pub const FEATURES: &str = "+ptx73";

/// The functions that the driver itself links to a module.
const SYSTEM_CALLS: [&str; 4] = ["malloc", "free", "vprintf", "__assertfail"];

/// The stack grows down from this address of local memory, whatever the limit. Should it lie
/// elsewhere, `%used` is 0 and nothing is checked.
const STACK: stack::Probe = stack::Probe {
    space: 4,
    used: r#"%pointer = call i32 asm sideeffect "stacksave.u32 $0;", "=r"()
             %depth = sub i32 u0xfffdc0, %pointer
             %is.known = icmp ult i32 %depth, u0x100000
             %used = select i1 %is.known, i32 %depth, i32 0"#,
};

pub fn ptx(bitcode: &Bitcode) -> Result<Vec<u8>> {
    let mut module = bitcode.parse(&atomics::DIALECT)?;
    if bitcode.externs == Externs::Refused {
        symbols::check(&module, &SYSTEM_CALLS)?;
    }
    rewrite(&mut module, atomics::rule)?;
    signs::keep_payloads(&mut module)?;
    for kernel in descriptors::kernels(&module)? {
        let missing = || Error::Llvm(format!("there is no kernel `{}`", kernel.name));
        let entry = module.function(&kernel.name).ok_or_else(missing)?;
        if kernel.head.max_registers != 0 {
            entry.set_attribute("nvvm.maxnreg", &kernel.head.max_registers.to_string());
        }
    }
    stack::guard(&mut module, &STACK)?;
    statics::cut_cycles(&module);

    let (processor, features) = (format!("-mcpu={PROCESSOR}"), format!("-mattr={FEATURES}"));
    // As rustc itself would run the back end.
    let options = [
        "--asm-verbose=false",
        "--trap-unreachable",
        "--no-trap-after-noreturn",
        &processor,
        &features,
    ];
    let ptx = bitcode.run_tool(
        "llc",
        &[&BACK_END_OPTIONS[..], &options].concat(),
        &module.to_bitcode()?,
    )?;
    Ok(narrow::mend(&statics::mend(&String::from_utf8_lossy(&ptx))?).into())
}
