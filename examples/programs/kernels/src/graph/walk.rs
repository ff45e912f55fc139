//! Going over the whole graph: to search it, to list its edges, and to free it.

use slabheap_device::atomic::{Order, Word};
use slabheap_device::{kernel, thread};

use super::{Edge, List, Piece, STRUCK, Vertex};

/// The distance of a vertex that the search has not reached. All start so.
pub const UNREACHED: u64 = u64::MAX;

/// Gives `vertex` its `distance` and queues its pieces, unless it has been reached already.
///
/// # Safety
/// There is a distance for each vertex.
unsafe fn reach(
    vertices: &[Vertex],
    distances: *mut u64,
    queue: List<Piece>,
    vertex: u32,
    distance: u64,
) {
    // SAFETY: the caller's contract.
    let known = unsafe { Word::at(distances.add(vertex as usize)) };
    if known.load(Order::Relaxed) == UNREACHED
        && known.fetch_min(distance, Order::Relaxed) == UNREACHED
    {
        queue.cut(vertex, vertices[vertex as usize].neighbours.len());
    }
}

/// Starts a breadth-first search.
#[kernel]
pub unsafe fn reach_source(vertices: &[Vertex], distances: *mut u64, queue: *mut u64, source: u32) {
    // SAFETY: the module's contract, and the launch passes a distance for each vertex.
    unsafe { reach(vertices, distances, List::at(queue), source, 0) };
}

/// Reaches the neighbours in `len` pieces of the queue, from `first`, at `distance`.
#[kernel]
pub unsafe fn reach_level(
    vertices: &[Vertex],
    distances: *mut u64,
    queue: *mut u64,
    first: usize,
    len: usize,
    distance: u64,
) {
    // SAFETY: as for `reach_source`.
    unsafe {
        let queue = List::<Piece>::at(queue);
        for piece in thread::share(len).map(|place| queue.get(first + place)) {
            let list = vertices[piece.vertex as usize].neighbours.as_slice();
            for &to in list[piece.places(list.len())]
                .iter()
                .filter(|&&to| to != STRUCK)
            {
                reach(vertices, distances, queue, to, distance);
            }
        }
    }
}

/// Lists every edge in `edges`, struck ones included.
#[kernel]
pub unsafe fn list_edges(vertices: &[Vertex], edges: *mut u64) {
    for number in thread::share(vertices.len()) {
        let from = number as u32;
        // SAFETY: the module's contract.
        unsafe {
            let list = vertices[number].neighbours.as_slice();
            List::at(edges).extend(list.iter().map(|&to| Edge { from, to }));
        }
    }
}

/// Frees the lists of `len` vertices, unless they are `presized` arrays, and leaves them empty.
#[kernel]
pub unsafe fn clear(vertices: *mut Vertex, len: usize, presized: bool) {
    for number in thread::share(len) {
        // SAFETY: the vertex is this thread's.
        unsafe {
            let vertex = vertices.add(number).replace(Vertex::default());
            if !presized {
                drop(vertex.neighbours.into_vec());
            }
        }
    }
}
