//! Compiles the kernels that the command and the tests launch.

fn main() {
    let kernels = std::env::var_os("DEP_SLABHEAP_KERNELS_DIR");
    slabheap_build::compile(kernels.expect("slabheap-kernels exports its directory"));
}
