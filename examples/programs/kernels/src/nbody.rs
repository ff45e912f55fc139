//! A step of Barnes and Hut's method: gravity between bodies in the unit cube, by an octree.
//!
//! Each cell keeps the first body that reached it. So a cell never has to be split, and threads
//! build the tree by filling empty links alone.
#![forbid(unsafe_code)]

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};
use slabheap_device::prelude::*;

/// Those of this program.
pub const KERNELS: &[&str] = &[
    insert.name(),
    pull_by_vec.name(),
    pull_by_array.name(),
    advance.name(),
    fell.name(),
];

/// The cube has this many roots along each side. A thread can then free each tree.
pub const ROOTS_PER_SIDE: usize = 8;
/// Keeps the pull between two close bodies finite.
pub const SOFTENING: f32 = 1e-3;
/// Cells are halved no further than this, where a float has few bits left to tell places apart. The
/// bodies of such a cell form a chain.
const LEAST_WIDTH: f32 = 1.0 / (1 << 20) as f32;
/// A walk leaves at most seven cells waiting at each of 18 levels.
const DEEPEST_STACK: usize = 128;

/// A place, a velocity or an acceleration.
pub type Vector = [f32; 3];

/// A point mass.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Body {
    /// Where it is, from 0 to 1 along each axis.
    pub place: Vector,
    /// More than 0.
    pub mass: f32,
}

/// A cube of space with at least one body in it.
pub struct Cell {
    centre: Vector,
    width: f32,
    first: Body,
    /// Of all the bodies in it.
    mass: Atomic<f32>,
    /// Their masses times their offsets from the centre, which keep more digits than their places.
    moment: [Atomic<f32>; 3],
    children: [OnceBox<Cell>; 8],
}

fn along(axis: impl FnMut(usize) -> f32) -> Vector {
    core::array::from_fn(axis)
}

impl Cell {
    fn new(centre: Vector, width: f32, first: Body) -> Self {
        Self {
            centre,
            width,
            first,
            mass: Atomic::new(first.mass),
            moment: along(|axis| first.mass * (first.place[axis] - centre[axis])).map(Atomic::new),
            children: Default::default(),
        }
    }

    /// Counts `body` in, and gives the link, the centre and the width of its next cell.
    fn pass_on(&self, body: Body) -> (&OnceBox<Self>, Vector, f32) {
        let offset = along(|axis| body.place[axis] - self.centre[axis]);
        self.mass.fetch_add(body.mass, Order::Relaxed);
        for (moment, offset) in self.moment.iter().zip(offset) {
            moment.fetch_add(body.mass * offset, Order::Relaxed);
        }
        if self.width <= LEAST_WIDTH {
            return (&self.children[0], self.centre, self.width);
        }
        let octant =
            (offset.iter()).fold(0, |bits, it| bits * 2 + usize::from(it.is_sign_positive()));
        let centre = along(|axis| self.centre[axis] + (self.width / 4.0).copysign(offset[axis]));
        (&self.children[octant], centre, self.width / 2.0)
    }

    /// All its bodies as one.
    fn as_body(&self) -> Body {
        let mass = self.mass.load(Order::Relaxed);
        let offset = |axis: usize| self.moment[axis].load(Order::Relaxed) * mass.approx_recip();
        Body {
            place: along(|axis| self.centre[axis] + offset(axis)),
            mass,
        }
    }
}

/// Puts each body into the tree of its root.
#[kernel]
pub fn insert(bodies: &[Body], roots: &[OnceBox<Cell>]) {
    for body in thread::share(bodies.len()).map(|i| bodies[i]) {
        let mut width = 1.0 / ROOTS_PER_SIDE as f32;
        let steps = (body.place).map(|it| ((it / width) as usize).min(ROOTS_PER_SIDE - 1));
        let mut link = &roots[steps
            .iter()
            .fold(0, |root, step| root * ROOTS_PER_SIDE + step)];
        let mut centre = steps.map(|step| (step as f32 + 0.5) * width);
        loop {
            let cell = match link.get() {
                Some(cell) => cell,
                None => match link.set(Box::new(Cell::new(centre, width, body))) {
                    Ok(_) => break,
                    Err((cell, _)) => cell,
                },
            };
            (link, centre, width) = cell.pass_on(body);
        }
    }
}

/// The cells that a walk has yet to visit.
trait Stack<'a>: Extend<&'a Cell> {
    fn take_last(&mut self) -> Option<&'a Cell>;
}

impl<'a> Stack<'a> for Vec<&'a Cell> {
    fn take_last(&mut self) -> Option<&'a Cell> {
        self.pop()
    }
}

impl<'a> Stack<'a> for ArrayVec<&'a Cell, DEEPEST_STACK> {
    fn take_last(&mut self) -> Option<&'a Cell> {
        self.pop()
    }
}

/// The acceleration at each body. A cell counts as one body if it looks narrower than `angle`.
#[inline(always)]
fn pull<'a>(
    bodies: &[Body],
    roots: &'a [OnceBox<Cell>],
    angle: f32,
    accelerations: Out<Vector>,
    mut stack: impl Stack<'a>,
) {
    for (i, acceleration) in accelerations {
        let (here, mut sum) = (bodies[i].place, [0.0; 3]);
        let towards = |body: Body| {
            let offset = along(|axis| body.place[axis] - here[axis]);
            (
                offset,
                offset.iter().fold(0.0, |sum, it| it.mul_add(*it, sum)),
            )
        };
        for root in roots {
            let mut next = root.get();
            while let Some(cell) = next {
                let mut source = cell.as_body();
                if cell.width * cell.width >= angle * angle * towards(source).1 {
                    source = cell.first;
                    stack.extend(cell.children.iter().filter_map(OnceBox::get));
                }
                let (offset, square) = towards(source);
                let strength =
                    source.mass * (square + SOFTENING * SOFTENING).approx_rsqrt().powi(3);
                sum = along(|axis| offset[axis].mul_add(strength, sum[axis]));
                next = stack.take_last();
            }
        }
        *acceleration = sum;
    }
}

/// Finds the accelerations, with a `Vec` for each thread's stack.
#[kernel]
pub fn pull_by_vec(bodies: &[Body], roots: &[OnceBox<Cell>], angle: f32, out: Out<Vector>) {
    pull(bodies, roots, angle, out, Vec::new());
}

/// The same with an array, to compare.
#[kernel]
pub fn pull_by_array(bodies: &[Body], roots: &[OnceBox<Cell>], angle: f32, out: Out<Vector>) {
    pull(bodies, roots, angle, out, ArrayVec::new());
}

/// Moves the bodies on by a `time`.
#[kernel]
pub fn advance(
    accelerations: &[Vector],
    time: f32,
    mut velocities: Out<Vector>,
    bodies: Out<Body>,
) {
    for (i, body) in bodies {
        let velocity = &mut velocities[i];
        *velocity = along(|axis| accelerations[i][axis].mul_add(time, velocity[axis]));
        body.place = along(|axis| velocity[axis].mul_add(time, body.place[axis]));
    }
}

/// Frees the trees, without a recursion as deep as they are.
#[kernel]
pub fn fell(trees: OutBoxes<Cell>) {
    for (_, mut tree) in trees {
        let mut cells = Vec::from_iter(tree.take());
        while let Some(mut cell) = cells.pop() {
            cells.extend(cell.children.iter_mut().filter_map(OnceBox::take));
        }
    }
}
