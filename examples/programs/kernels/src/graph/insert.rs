//! Inserting a batch of edges: [`count_insertions`], [`grow`], then [`append`].

use slabheap_device::{kernel, thread};

use super::{Edge, List, Vertex};
use crate::count_up;

/// Counts each vertex's new edges, and lists those that have any in `touched`.
#[kernel]
pub unsafe fn count_insertions(vertices: *mut Vertex, batch: &[Edge], touched: *mut u64) {
    thread::end_if_failed();
    for index in thread::share(batch.len()) {
        let from = batch[index].from as usize;
        // SAFETY: the module's contract.
        unsafe {
            if count_up(&raw mut (*vertices.add(from)).pending, 1) == 0 {
                List::at(touched).push(from);
            }
        }
    }
}

/// Makes room for them, unless the lists are `presized` arrays.
#[kernel]
pub unsafe fn grow(vertices: *mut Vertex, touched: *mut u64, presized: bool) {
    // SAFETY: the module's contract. A vertex is listed once, so it is this thread's.
    unsafe {
        for number in List::<usize>::at(touched).share() {
            let vertex = &mut *vertices.add(number);
            let more = vertex.pending as usize;
            if !presized {
                vertex.neighbours.edit(|list| list.reserve(more));
            }
            vertex.neighbours.set_len(vertex.neighbours.len() + more);
        }
    }
}

/// Puts each edge in that room.
#[kernel]
pub unsafe fn append(vertices: *mut Vertex, batch: &[Edge]) {
    thread::end_if_failed();
    for index in thread::share(batch.len()) {
        let Edge { from, to } = batch[index];
        // SAFETY: the module's contract. Counting down to 0 gives each new place to one thread.
        unsafe {
            let vertex = vertices.add(from as usize);
            let from_end = count_up(&raw mut (*vertex).pending, usize::MAX);
            let list = (*vertex).neighbours;
            *list.as_ptr().add(list.len() - from_end) = to;
        }
    }
}
