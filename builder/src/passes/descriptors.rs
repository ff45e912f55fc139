//! Reading what `#[kernel]` records of each kernel.

use bytemuck::pod_read_unaligned;
use slabheap_device::descriptor::{DESCRIPTOR_PREFIX, Head, Parameter};

use crate::llvm::{Module, Value};
use crate::{Error, Result};

/// A kernel's name and descriptor.
pub struct Kernel {
    pub name: String,
    pub head: Head,
    pub parameters: Vec<Parameter>,
}

pub fn kernels(module: &Module) -> Result<Vec<Kernel>> {
    let described = module.variables().filter_map(|variable| {
        let name = variable.name().strip_prefix(DESCRIPTOR_PREFIX)?.to_owned();
        let unreadable = Error::Llvm(format!("cannot read the descriptor of `{name}`"));
        Some(read(name, variable).ok_or(unreadable))
    });
    described.collect()
}

fn read(name: String, variable: Value) -> Option<Kernel> {
    let bytes = variable.initializer()?.as_bytes()?;
    let (head, rest) = bytes.split_at_checked(size_of::<Head>())?;
    let head: Head = pod_read_unaligned(head);
    let parameters = rest
        .as_chunks::<{ size_of::<Parameter>() }>()
        .0
        .iter()
        .map(|it| &it[..]);
    (rest.len() == head.parameters as usize * size_of::<Parameter>()).then(|| Kernel {
        name,
        head,
        parameters: parameters.map(pod_read_unaligned).collect(),
    })
}
