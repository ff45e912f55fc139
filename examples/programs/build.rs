//! Compiles the kernels, once for each global allocator.

fn main() {
    slabheap_build::compile("kernels");
    slabheap_build::compile("kernels-on-cuda-malloc");
}
