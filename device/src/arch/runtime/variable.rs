//! The binding as an ordinary static, for targets that have no better memory for it.

use crate::runtime::Binding;

#[inline(always)]
pub fn binding() -> Binding {
    #[cfg_attr(slabheap_image, unsafe(export_name = "slabheap_binding"))]
    static mut BINDING: Binding = Binding::UNBOUND;
    // SAFETY: only the host writes it, before any kernel runs.
    unsafe { BINDING }
}
