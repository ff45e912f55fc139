//! Compiles the kernels that the command and the tests launch, and the allocator for C++.

fn main() {
    let kernels = std::env::var_os("DEP_SLABHEAP_KERNELS_DIR");
    slabheap_build::compile(kernels.expect("slabheap-kernels exports its directory"));
    let export = std::env::var_os("DEP_SLABHEAP_EXPORT_DIR");
    slabheap_build::compile_ptx(export.expect("slabheap-export exports its directory"));
}
