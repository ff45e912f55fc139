//! Compiles the kernels.

fn main() {
    slabheap_build::compile("kernels");
}
