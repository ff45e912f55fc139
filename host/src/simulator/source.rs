//! From addresses in a CPU image to a line of the user's source.

use std::path::Path;

use slabheap_device::sanitizer::SOURCE_DIR;

/// Parts of the paths of Rust's own libraries, and of other people's.
const LIBRARIES: [&str; 3] = ["/rustc/", "/rustlib/src/", "/registry/src/"];

/// The innermost place that is the user's own, or else the innermost, of the calls that return to
/// these `offsets` in the image at `path`.
pub(super) fn line(path: &Path, offsets: impl Iterator<Item = usize>) -> Option<String> {
    let tables = addr2line::Loader::new(path).ok()?;
    let mut places = Vec::new();
    for offset in offsets {
        let mut inlined = tables.find_frames(offset as u64 - 1).ok()?;
        while let Ok(Some(frame)) = inlined.next() {
            places.extend(
                frame
                    .location
                    .and_then(|it| Some((it.file?, it.line?, it.column.unwrap_or(0)))),
            );
        }
    }
    let is_library = |file: &str| {
        Path::new(file).starts_with(Path::new(SOURCE_DIR).join("src"))
            || LIBRARIES.iter().any(|it| file.contains(it))
    };
    let (file, line, column) = places
        .iter()
        .find(|(file, ..)| !is_library(file))
        .or(places.first())?;
    let (file, here) = (Path::new(file), std::env::current_dir().unwrap_or_default());
    let file = file.strip_prefix(here).unwrap_or(file).display();
    Some(format!("{file}:{line}:{column}"))
}
