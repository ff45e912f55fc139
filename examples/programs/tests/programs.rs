//! Runs the programs as a user does: on a GPU if there is one, and else on the CPU back end.

use std::io::Write;
use std::process::Command;

use flate2::write::GzEncoder;

/// The variable by which a bundle says where a program is now, and where it was built.
type Program = (&'static str, &'static str);

const GRAPH: Program = ("CARGO_BIN_EXE_graph", env!("CARGO_BIN_EXE_graph"));
const NBODY: Program = ("CARGO_BIN_EXE_nbody", env!("CARGO_BIN_EXE_nbody"));
const SPARSE: Program = ("CARGO_BIN_EXE_sparse", env!("CARGO_BIN_EXE_sparse"));
const WORDS: Program = ("CARGO_BIN_EXE_words", env!("CARGO_BIN_EXE_words"));

fn command((variable, built): Program) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or(built.into()))
}

/// What the program prints if it succeeds, and else its error.
fn run(program: Program, arguments: &str) -> Result<String, String> {
    outcome(command(program).args(arguments.split_whitespace()))
}

/// The same, for an input file with this name and content.
fn run_on(program: Program, name: &str, content: &[u8], arguments: &str) -> Result<String, String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(name), content).unwrap();
    let mut command = command(program);
    outcome(
        command
            .current_dir(&dir)
            .arg(name)
            .args(arguments.split_whitespace()),
    )
}

fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stderr)),
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// A file as it is saved on Unix, on old Macs, on Windows in three ways, and packed.
fn saved_forms(text: &str) -> [(&'static str, Vec<u8>); 6] {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    [
        ("in.txt", text.into()),
        ("in.txt", text.replace('\n', "\r").into()),
        ("in.txt", windows.into()),
        (
            "in.txt",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        ("in.txt", marked.into()),
        ("in.txt.gz", packed.finish().unwrap()),
    ]
}

const SNAP: &str = "# Directed graph\n# FromNodeId\tToNodeId\n7\t900\n7 116374117927631468606\n\n\
                    900   3 1289241911\n3\t7\n3\t7\n55\t3";

#[test]
fn an_edge_list_is_read_however_it_was_saved() {
    for (name, content) in saved_forms(SNAP) {
        let output = run_on(GRAPH, name, &content, "--source 900").unwrap();
        assert_has(
            &output,
            &[
                "5 vertices and 6 edges",
                "vertex 900 reaches 4 vertices within 3 steps",
            ],
        );
    }
    let output = run_on(
        GRAPH,
        "in.txt",
        SNAP.as_bytes(),
        "--source 900 --undirected",
    )
    .unwrap();
    assert_has(&output, &["12 edges", "reaches 5 vertices within 2 steps"]);
}

#[test]
fn a_table_gives_the_edges_of_the_plain_list() {
    let edges = [(7, 900), (900, 3), (3, 7), (3, 55), (8, 7)];
    // In a row, S and T stand for the ends of an edge, and N for its number.
    for (top, row) in [
        ("% asym unweighted\n% 5 5 5", "S T 1"),
        ("", "S,T"),
        ("", " S ; T ; 0,5"),
        ("", "S T {'weight': 3, 'kind': 'a'}"),
        ("", "S.0,T.0"),
        ("", "S.000000000000000000e+00 T"),
        ("", "Se+00,T"),
        ("from to", "S   T"),
        ("node 1,node 2", "S, T"),
        ("Node 1\tNode 2\tNote", "S\tT\ta b"),
        ("sep=;\nMy graph;;\n;;\nSource;Target;Weight", "S;T;1\n;;"),
        ("\"a\",\"b\"", "\"S\",\"T\""),
        ("target,source", "T,S"),
        (",a,b", "N,S,T"),
        ("\tFromNodeId\tToNodeId", "N\tS\tT"),
        ("Edge Id,Label,Source,Target", "N,\"a \"\"b\"\", 4,\",S,T"),
    ] {
        let rows = edges.iter().enumerate().map(|(number, (from, to))| {
            let cells = [("S", *from), ("T", *to), ("N", number)];
            let fill = |row: String, (mark, id): (_, usize)| row.replace(mark, &id.to_string());
            cells.into_iter().fold(format!("\n{row}"), fill)
        });
        let text = top.to_owned() + &rows.collect::<String>();
        let output = run_on(GRAPH, "in.csv", text.as_bytes(), "--source 900 --rounds 1");
        let output = format!("{text}\n{output:?}");
        assert_has(
            &output,
            &[
                "5 vertices and 5 edges",
                "reaches 4 vertices within 2 steps",
            ],
        );
    }
}

#[test]
fn a_matrix_has_no_edge_for_its_size_and_may_be_symmetric() {
    let run = |banner: &str, body: &str, arguments| {
        let text = format!("{banner}\n% A path\n{body}");
        run_on(
            GRAPH,
            "in.mtx",
            text.as_bytes(),
            &format!("--source 2 {arguments}"),
        )
    };
    let banner = |kind| format!("%%MatrixMarket matrix {kind}");
    let (general, path) = (
        banner("coordinate real general"),
        "9 9 2\n2 1 0.5\n3 2 -1e3\n",
    );
    assert_has(
        &run(&general, path, "").unwrap(),
        &["3 vertices and 2 edges", "reaches 2 vertices"],
    );
    for (banner, arguments) in [
        (banner("coordinate real symmetric"), ""),
        (banner("coordinate real symmetric"), "--undirected"),
        (banner("Coordinate Real Skew-Symmetric"), ""),
        (banner("coordinate pattern symmetric")[1..].into(), ""),
    ] {
        let output = run(&banner, path, arguments).unwrap();
        assert_has(&output, &["3 vertices and 4 edges", "reaches 3 vertices"]);
    }
    for (banner, body, cause) in [
        (
            &*general,
            "9 9 3\n2 1 1\n",
            "promises 3 entries, but there are 1",
        ),
        (
            &general,
            "2 2 1\n2 3 1\n",
            "from 1 to 2, but an entry has 3",
        ),
        (&general, "2 3 1\n2 1 1\n", "not square"),
        (&general, "2 1\n", "expected the size line"),
        (&banner("array real general"), "1 1\n5\n", "dense array"),
        ("", path, "no %%MatrixMarket banner"),
    ] {
        assert_has(&run(banner, body, "").unwrap_err(), &[cause]);
    }
}

#[test]
fn a_closed_stdout_is_no_error() {
    for program in [GRAPH, WORDS] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let dir = tempfile::tempdir().unwrap();
        let mut command = command(program);
        command.args(["--generate", "100", "--map", "heap.svg"]);
        assert_eq!(
            outcome(command.current_dir(&dir).stdout(writer)),
            Ok(String::new())
        );
        assert!(dir.path().join("heap.svg").exists());
    }
}

#[test]
fn a_bad_edge_list_is_refused_with_its_cause() {
    for (content, arguments, cause) in [
        (
            &b"# edges\n1 2\n\n3\n"[..],
            "",
            "in.txt, line 4: expected two vertex ids",
        ),
        (b"1 2\r\n2 -3\r\n", "", "line 2: expected"),
        (b"1 x\n2 3\n", "", "line 1: expected"),
        (b"#N/A,1\n2,3\n", "", "line 1: expected"),
        (b"7.000;1\n", "", "line 1: expected"),
        (b"1.23457E+11,1\n", "", "line 1: expected"),
        (b"x,1\n2,3\n", "", "line 1: expected"),
        (b"1,234;5,678\n", "", "line 1: expected"),
        (b"\"1,234\",5\n", "", "line 1: expected"),
        (b"a\tb\tweight\n1\t\t5\n", "", "line 2: expected"),
        (b"a,b\n1,2\nTotal,1\n", "", "line 3: expected"),
        (b"ann,bob\nbob,cy\n", "", "whole numbers"),
        (b"id,a,b\n0,1,2\n", "", "name them source and target"),
        (b"a,source,b\n0,1,2\n", "", "name them source and target"),
        (b"\"a\" \"b\"\n\"1\" 5 7\n", "", "one column more"),
        (b"1 2\n# caf\xe9\n", "", "line 2 is not UTF-8"),
        (b"1\x00 \x002\x00", "", "zero bytes"),
        (b"# nothing\n", "", "in.txt has no edges"),
        (b"1 2\n", "--source 3", "no vertex has the id"),
    ] {
        assert_has(
            &run_on(GRAPH, "in.txt", content, arguments).unwrap_err(),
            &[cause],
        );
    }
    assert_has(
        &run(GRAPH, "missing.txt").unwrap_err(),
        &["cannot read missing.txt"],
    );
}

#[test]
fn a_generated_graph_matches_the_cpu_on_the_heap_and_on_arrays() {
    let output = run(
        GRAPH,
        "--generate 30000 --allocators slabheap,presized --rounds 1",
    )
    .unwrap();
    assert_has(
        &output,
        &["After deleting 3000 edges", "match the CPU's", "| presized"],
    );
}

#[test]
fn an_aged_graph_keeps_its_edges_and_its_size() {
    let output = run(GRAPH, "--generate 10000 --age 800").unwrap();
    let live_kib = |batches: &str| -> f64 {
        let row = output.lines().find(|row| row.starts_with(batches)).unwrap();
        let size: bytesize::ByteSize = row.split('|').nth(4).unwrap().trim().parse().unwrap();
        size.as_kib()
    };
    // If shrinking kept its block, each list would stay as long as it has ever been.
    assert!(live_kib("| 701 to") < live_kib("| 1 to") * 1.1, "{output}");
}

#[test]
fn a_heap_that_is_too_small_is_reported() {
    let error = run(GRAPH, "--generate 30000 --heap 64KiB").unwrap_err();
    assert_has(&error, &["out of memory"]);
}

#[test]
fn words_are_counted_however_the_text_was_saved() {
    let long = "Ω".repeat(100);
    let text = format!("The cat; the (CAT) isn't\n-- the café\u{3000}cafe\u{301}, {long} {long}\n")
        .repeat(9);
    for (name, content) in saved_forms(&text) {
        let output = run_on(WORDS, name, &content, "").unwrap();
        assert_has(
            &output,
            &[
                "90 words, 5 different",
                "27 \"the\"",
                "18 \"café\"",
                "9 \"isn't\"",
            ],
        );
    }
    let dressed = "isn't isn\u{2019}t \x1b[1;31misn't\x1b[0m";
    assert_has(
        &run_on(WORDS, "in.txt", dressed.as_bytes(), "").unwrap(),
        &["3 \"isn't\""],
    );
    assert_has(&run_on(WORDS, "in.txt", b"", "").unwrap(), &["0 words"]);
}

#[test]
fn a_generated_text_matches_the_cpu_and_can_be_mapped() {
    let dir = tempfile::tempdir().unwrap();
    let arguments = ["--generate", "30000", "--rounds", "1", "--map", "heap.svg"];
    let output = outcome(command(WORDS).current_dir(&dir).args(arguments)).unwrap();
    assert_has(&output, &["30000 words", "Live blocks", "match the CPU's"]);
    let map = std::fs::read_to_string(dir.path().join("heap.svg")).unwrap();
    assert_has(&map, &["<svg", "The strings of a text"]);
}

#[test]
fn a_step_of_bodies_matches_the_direct_sums() {
    for (arguments, bodies) in [
        ("--generate 1", "1 bodies"),
        ("--generate 1500", "1500 bodies"),
        ("--generate 700 --stack array --seed 5", "700 bodies"),
        ("--generate 300 --angle 0", "within 0.00%"),
    ] {
        let output = run(NBODY, &format!("{arguments} --rounds 1")).unwrap();
        assert_has(&output, &[bodies, "of the CPU's direct sums"]);
    }
    assert_has(&run(NBODY, "--angle NaN").unwrap_err(), &["must be 0 to 1"]);
}

#[test]
fn a_sparse_product_matches_the_cpu() {
    for rows in [1, 20, 3000] {
        let output = run(SPARSE, &format!("--generate {rows} --rounds 2")).unwrap();
        assert_has(&output, &[&format!("{rows} rows"), "matches the CPU's"]);
    }
    let error = run(SPARSE, "--generate 3000 --heap 512KiB").unwrap_err();
    assert_has(&error, &["out of memory"]);
}
