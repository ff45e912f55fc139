//! Removing a batch of edges: [`doom`], [`strike`], then [`tidy`]. An edge of the batch removes one
//! copy, if there is any.

use slabheap_device::atomic::{Order, Word};
use slabheap_device::{kernel, thread};

use super::{Edge, List, Piece, STRUCK, Vertex};
use crate::{count_up, home};

/// A place of the table of doomed edges that was never used. The table starts as all of these.
pub const VACANT: u64 = u64::MAX;
/// One whose edge has been struck.
const SPENT: u64 = VACANT - 1;

/// The places where `edge` may be, in the order to try them.
///
/// # Safety
/// `table` has `len` words, a power of two, and never runs out of vacant ones.
unsafe fn places(table: *mut u64, len: usize, edge: u64) -> impl Iterator<Item = Word> {
    // SAFETY: the caller's contract.
    (home(edge, len)..).map(move |place| unsafe { Word::at(table.add(place & (len - 1))) })
}

/// Enters the edges in `table`, and lists their vertices and all the pieces of those.
#[kernel]
pub unsafe fn doom(
    vertices: *mut Vertex,
    batch: &[Edge],
    table: *mut u64,
    table_len: usize,
    touched: *mut u64,
    pieces: *mut u64,
) {
    thread::end_if_failed();
    for index in thread::share(batch.len()) {
        let (from, edge) = (batch[index].from, bytemuck::must_cast(batch[index]));
        // SAFETY: the module's contract, and the table is longer than the batch.
        unsafe {
            places(table, table_len, edge)
                .find(|place| place.compare_exchange(VACANT, edge, Order::Relaxed) == VACANT);
            let vertex = vertices.add(from as usize);
            if count_up(&raw mut (*vertex).pending, 1) == 0 {
                List::at(touched).push(from as usize);
                List::at(pieces).cut(from, (*vertex).neighbours.len());
            }
        }
    }
}

/// Strikes the doomed edges from those pieces.
#[kernel]
pub unsafe fn strike(vertices: *mut Vertex, table: *mut u64, table_len: usize, pieces: *mut u64) {
    let take = |edge: u64| {
        // SAFETY: `doom` has made the table.
        unsafe { places(table, table_len, edge) }
            .map(|place| (place, place.load(Order::Relaxed)))
            .take_while(|&(_, entry)| entry != VACANT)
            .any(|(place, entry)| {
                entry == edge && place.compare_exchange(edge, SPENT, Order::Relaxed) == edge
            })
    };
    // SAFETY: the module's contract. A piece is listed once, so it is this thread's.
    unsafe {
        for piece in List::<Piece>::at(pieces).share() {
            let (from, vertex) = (piece.vertex, vertices.add(piece.vertex as usize));
            let list = (*vertex).neighbours;
            for place in piece.places(list.len()) {
                let to = &mut *list.as_ptr().add(place);
                if take(bytemuck::must_cast(Edge { from, to: *to })) {
                    *to = STRUCK;
                    count_up(&raw mut (*vertex).struck, 1);
                }
            }
        }
    }
}

/// Closes up each list that is a quarter struck, and frees what it no longer needs, unless the
/// lists are `presized` arrays.
#[kernel]
pub unsafe fn tidy(vertices: *mut Vertex, touched: *mut u64, presized: bool) {
    // SAFETY: the module's contract. A vertex is listed once, so it is this thread's.
    unsafe {
        for number in List::<usize>::at(touched).share() {
            let vertex = &mut *vertices.add(number);
            vertex.pending = 0;
            if vertex.struck as usize * 4 < vertex.neighbours.len() {
                continue;
            }
            let kept = close_up(vertex.neighbours.as_mut_slice());
            vertex.neighbours.set_len(kept);
            vertex.struck = 0;
            if !presized {
                // Some room is left, or the next insertion would move the list again.
                let room = if kept == 0 {
                    0
                } else {
                    kept.next_power_of_two().max(4)
                };
                vertex.neighbours.edit(|list| list.shrink_to(room));
            }
        }
    }
}

/// Moves neighbours from the end of `list` into its struck places, and returns how many there are.
fn close_up(list: &mut [u32]) -> usize {
    let (mut kept, mut len) = (0, list.len());
    while kept < len {
        if list[kept] == STRUCK {
            len -= 1;
            list[kept] = list[len];
        } else {
            kept += 1;
        }
    }
    kept
}
