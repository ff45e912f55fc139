//! Compiles the kernels that the command and the tests launch, and the allocator for C++.

fn main() {
    let kernels = std::env::var_os("DEP_SLABHEAP_KERNELS_DIR");
    let kernels = kernels.expect("slabheap-kernels exports its directory");
    slabheap_build::compile_for(kernels, slabheap_build::Target::ALL);
    let export = std::env::var_os("DEP_SLABHEAP_EXPORT_DIR");
    slabheap_build::compile_ptx(export.expect("slabheap-export exports its directory"));
}
