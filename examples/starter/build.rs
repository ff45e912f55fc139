fn main() {
    slabheap_build::compile("kernels");
}
