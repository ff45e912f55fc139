//! Address spaces, which Rust cannot name.

use super::SHARED_SPACE;
use super::rewrite::{Snippet, rewrite};
use crate::Result;
use crate::llvm::{Module, Value};

/// Replaces the device crate's two calls.
pub fn resolve(module: &mut Module) -> Result<()> {
    rewrite(module, |call| match &*call.called_function()?.name() {
        "slabheap_shared" => shared_array(call),
        // The back end follows the cast to each access, and then needs no test of the space.
        "slabheap_global" => Some(Snippet::from(String::from(
            "%global = addrspacecast ptr %a0 to ptr addrspace(1)
             %generic = addrspacecast ptr addrspace(1) %global to ptr
             ret ptr %generic",
        ))),
        _ => None,
    })
}

/// The array of a site, given also its size and alignment.
fn shared_array(call: Value) -> Option<Snippet> {
    // Anything else is left to be reported as undefined.
    let numbers = call.arguments().into_iter().filter(|it| it.is_constant());
    let [site, size, align] = Vec::from_iter(numbers.map(Value::number)).try_into().ok()?;
    let (array, space) = (format!("@slabheap_shared_{site:x}"), SHARED_SPACE);
    Some(Snippet {
        body: format!("ret ptr addrspacecast (ptr addrspace({space}) {array} to ptr)"),
        item: format!(
            "{array} = internal addrspace({space}) global [{size} x i8] poison, align {align}"
        ),
    })
}
