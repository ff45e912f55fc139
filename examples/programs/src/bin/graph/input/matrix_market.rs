//! The banner and the size line of a Matrix Market file.

use anyhow::{Context, Result, bail, ensure};

use super::fields::Separator;
use crate::edges::EdgeList;

/// What a file says of its sparse matrix.
pub struct Matrix {
    /// The rows, which are numbered from 1, and the columns.
    order: u128,
    entries: u128,
}

/// Some collections write it with a single `%`.
pub fn is_banner(line: &str) -> bool {
    let start = line.trim_start_matches(['%', ' ']).get(..12);
    start.is_some_and(|start| start.eq_ignore_ascii_case("MatrixMarket"))
}

/// Whether the banner is that of a symmetric matrix.
pub fn read_banner(line: &str) -> Result<bool> {
    let line = line.trim_start_matches('%').to_lowercase();
    match Vec::from_iter(Separator::Blanks.split(&line))[..] {
        [_, "matrix", "coordinate", _, "general"] => Ok(false),
        [
            _,
            "matrix",
            "coordinate",
            _,
            "symmetric" | "skew-symmetric" | "hermitian",
        ] => Ok(true),
        [_, "matrix", "array", ..] => {
            bail!("a dense array is no edge list: save it in the coordinate format")
        }
        _ => bail!("expected a banner such as `%%MatrixMarket matrix coordinate pattern general`"),
    }
}

impl Matrix {
    pub fn from_size_line(line: &str) -> Result<Self> {
        let numbers = Separator::after_first_field(line)
            .split(line)
            .map(|field| field.parse().ok());
        let numbers = numbers
            .collect::<Option<Vec<u128>>>()
            .and_then(|all| all.try_into().ok());
        let [rows, columns, entries] =
            numbers.context("expected the size line: rows, columns and entries")?;
        ensure!(
            rows == columns,
            "a matrix of {rows} by {columns} is not square, as a graph's is"
        );
        Ok(Self {
            order: rows,
            entries,
        })
    }

    /// Finds a file that was cut short, or has no size line.
    pub fn check(&self, list: &EdgeList) -> Result<()> {
        let (Self { order, entries }, found) = (self, list.edges.len());
        ensure!(
            found as u128 == *entries,
            "the size line promises {entries} entries, but there are {found}"
        );
        match list.ids.iter().find(|id| !(1..=*order).contains(id)) {
            Some(id) => {
                bail!("the size line allows indices from 1 to {order}, but an entry has {id}")
            }
            None => Ok(()),
        }
    }
}
