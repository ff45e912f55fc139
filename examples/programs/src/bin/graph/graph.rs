//! The graph on the device.
//!
//! Every launch here meets its kernel's contract, because a graph's buffers are sized for its
//! edge list, and it is given only such batches as [`Graph::new`] allows.

use anyhow::Result;
use programs::{Allocator, Rig};
use programs_kernels::graph::remove::VACANT;
use programs_kernels::graph::walk::UNREACHED;
use programs_kernels::graph::{Edge, Piece, STRUCK, Vertex, insert, remove, walk};
use slabheap::{Buffer, RawVec, Slice, Space};

use crate::edges::EdgeList;

pub struct Graph<'a> {
    rig: &'a Rig,
    vertices: Buffer<Vertex>,
    /// The memory of all the lists, if they are sized beforehand.
    presized: Option<Buffer<u32>>,
    touched: Buffer<u64>,
    pieces: Buffer<u64>,
    doomed: Buffer<u64>,
    distances: Buffer<u64>,
    /// The most entries that the lists can have.
    entries: usize,
}

impl<'a> Graph<'a> {
    /// A graph with the vertices of `input` and no edges.
    ///
    /// # Safety
    /// A batch has at most `batch_len` edges, all between those vertices, and the graph never has
    /// more edges than `input`. Presized, it is given each edge of `input` at most once.
    pub unsafe fn new(rig: &'a Rig, input: &EdgeList, batch_len: usize) -> Result<Self> {
        let device = &rig.device;
        let mut vertices = vec![Vertex::default(); input.ids.len()];
        let mut presized = None;
        if rig.allocator == Allocator::Presized {
            let memory = presized.insert(device.buffer::<u32>(Space::Device, input.edges.len())?);
            let mut next = memory.as_ptr().cast_mut();
            for (vertex, degree) in vertices.iter_mut().zip(input.degrees()) {
                vertex.neighbours = RawVec::from_raw_parts(next, 0, degree);
                next = next.wrapping_add(degree);
            }
        }
        // Under a quarter of a list's entries are struck.
        let entries = input.edges.len() * 4 / 3;
        let words = |len| device.buffer(Space::Device, len);
        Ok(Self {
            rig,
            vertices: device.buffer_from(Space::Device, &vertices)?,
            presized,
            touched: words(1 + batch_len)?,
            pieces: words(1 + vertices.len() + entries / Piece::LEN)?,
            doomed: words(Self::table_len(batch_len))?,
            distances: words(vertices.len())?,
            entries,
        })
    }

    /// Most searches of the table are for edges that are not in it, so it is kept sparse.
    fn table_len(batch_len: usize) -> usize {
        (batch_len * 4).next_power_of_two()
    }

    pub fn insert(&mut self, batch: &Slice<Edge>) -> Result<()> {
        let Self {
            rig,
            vertices,
            touched,
            ..
        } = self;
        let (len, presized) = (batch.len(), self.presized.is_some());
        empty(rig, touched)?;
        // SAFETY: see the module's comment.
        unsafe {
            rig.launch(
                insert::count_insertions,
                len,
                (&mut *vertices, batch, &mut *touched),
            )?;
            rig.launch(insert::grow, len, (&mut *vertices, touched, presized))?;
            rig.launch(insert::append, len, (vertices, batch))
        }
    }

    pub fn remove(&mut self, batch: &Slice<Edge>) -> Result<()> {
        let Self {
            rig,
            vertices,
            touched,
            pieces,
            ..
        } = self;
        let (len, presized) = (batch.len(), self.presized.is_some());
        let table_len = Self::table_len(len);
        let table = &mut self.doomed.slice_mut(..table_len)?;
        table.fill_on(&rig.stream, VACANT)?;
        empty(rig, touched)?;
        empty(rig, pieces)?;
        // SAFETY: see the module's comment.
        unsafe {
            let arguments = (
                &mut *vertices,
                batch,
                &mut *table,
                table_len,
                &mut *touched,
                &mut *pieces,
            );
            rig.launch(remove::doom, len, arguments)?;
            rig.launch(
                remove::strike,
                pieces.len(),
                (&mut *vertices, table, table_len, pieces),
            )?;
            rig.launch(remove::tidy, len, (vertices, touched, presized))
        }
    }

    /// Searches breadth first from `source`, for [`distances`](Self::distances).
    pub fn search(&mut self, source: u32) -> Result<()> {
        let Self {
            rig,
            vertices,
            distances,
            pieces: queue,
            ..
        } = self;
        assert!((source as usize) < vertices.len());
        distances.fill_on(&rig.stream, UNREACHED)?;
        empty(rig, queue)?;
        // SAFETY: see the module's comment.
        unsafe {
            rig.launch(
                walk::reach_source,
                1,
                (&*vertices, &mut *distances, &mut *queue, source),
            )
        }?;
        let mut first = 0;
        for distance in 1.. {
            let len = length(queue)? - first;
            if len == 0 {
                break;
            }
            let arguments = (
                &*vertices,
                &mut *distances,
                &mut *queue,
                first,
                len,
                distance,
            );
            // SAFETY: see the module's comment.
            unsafe { rig.launch(walk::reach_level, len, arguments) }?;
            first += len;
        }
        Ok(())
    }

    /// How far the last search went to reach each vertex, if it did.
    pub fn distances(&self) -> Result<Vec<Option<u64>>> {
        let reached = |distance| (distance != UNREACHED).then_some(distance);
        Ok(self.distances.to_vec()?.into_iter().map(reached).collect())
    }

    /// Every edge, in no order.
    pub fn edges(&self) -> Result<Vec<Edge>> {
        let mut list = self.rig.device.buffer(Space::Device, 1 + self.entries)?;
        // SAFETY: see the module's comment.
        unsafe {
            self.rig.launch(
                walk::list_edges,
                self.vertices.len(),
                (&self.vertices, &mut list),
            )
        }?;
        let entries = list.slice(1..=length(&list)?)?.to_vec()?;
        let edges = entries.into_iter().map(bytemuck::must_cast::<u64, Edge>);
        Ok(edges.filter(|edge| edge.to != STRUCK).collect())
    }

    pub fn free(&mut self) -> Result<()> {
        let (len, presized) = (self.vertices.len(), self.presized.is_some());
        // SAFETY: see the module's comment.
        unsafe {
            self.rig
                .launch(walk::clear, len, (&mut self.vertices, len, presized))
        }
    }
}

// The first word of a kernel's list is its length.

fn empty(rig: &Rig, list: &mut Buffer<u64>) -> Result<()> {
    Ok(list.slice_mut(..1)?.fill_on(&rig.stream, 0)?)
}

fn length(list: &Buffer<u64>) -> Result<usize> {
    Ok(list.slice(..1)?.to_vec()?[0] as usize)
}
