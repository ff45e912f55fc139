//! Reading what `#[kernel]` records of each kernel.

use bytemuck::pod_read_unaligned;
use slabheap_device::descriptor::{BODY_PREFIX, DESCRIPTOR_PREFIX, Head, Parameter, UPKEEP_PREFIX};

use crate::llvm::{Linkage, Module, Value};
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

/// Takes out the kernels by which the host keeps a buffer of `Vec`s, unless another kernel takes such
/// a buffer. A driver would spend a second on them at each load.
pub fn drop_unused_upkeep(module: &mut Module) -> Result<()> {
    if kernels(module)?.iter().any(|it| it.head.takes_vecs != 0) {
        return Ok(());
    }
    let prefixes = ["", BODY_PREFIX, DESCRIPTOR_PREFIX].map(|it| [it, UPKEEP_PREFIX].concat());
    (module.functions().chain(module.variables()))
        .filter(|it| prefixes.iter().any(|prefix| it.name().starts_with(prefix)))
        .for_each(|it| it.set_linkage(Linkage::Internal));
    module.run("globaldce")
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
