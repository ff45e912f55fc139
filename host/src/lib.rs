//! Host side of slabheap.
