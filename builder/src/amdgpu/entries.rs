//! The kernels themselves, which take each parameter as the bytes that a launch passes.

use slabheap_device::descriptor::{BODY_PREFIX, MAX_ALIGN};

use crate::llvm::{Linkage, Module};
use crate::passes::descriptors::{Kernel, kernels};
use crate::{Error, Result};

pub fn add(module: &mut Module) -> Result<()> {
    let kernels = kernels(module)?;
    module.link_text(&String::from_iter(kernels.iter().map(entry)))?;
    for Kernel { name, .. } in kernels {
        let body = module.function(&format!("{BODY_PREFIX}{name}"));
        let body = body.filter(|it| !it.is_declaration());
        let body = body.ok_or_else(|| Error::Llvm(format!("there is no kernel `{name}`")))?;
        body.set_linkage(Linkage::Internal);
        body.inline_always();
    }
    module.inline()
}

fn entry(
    Kernel {
        name, parameters, ..
    }: &Kernel,
) -> String {
    let (mut declared, mut listing) = (Vec::new(), String::new());
    for (parameter, n) in parameters.iter().zip(0..) {
        let (size, align) = (parameter.value.size, parameter.value.align.min(MAX_ALIGN));
        declared.push(format!(
            "ptr addrspace(4) byref([{size} x i8]) align {align} %a{n}"
        ));
        listing += &format!(
            "%flat{n} = addrspacecast ptr addrspace(4) %a{n} to ptr
             %place{n} = getelementptr ptr, ptr %list, i32 {n}
             store ptr %flat{n}, ptr %place{n}\n"
        );
    }
    format!(
        "declare void @{BODY_PREFIX}{name}(ptr)
         define amdgpu_kernel void @{name}({}) convergent nounwind {{
           %local = alloca [{} x ptr], addrspace(5)
           %list = addrspacecast ptr addrspace(5) %local to ptr
           {listing}
           call void @{BODY_PREFIX}{name}(ptr %list)
           ret void
         }}\n",
        declared.join(", "),
        parameters.len(),
    )
}
