//! Runs the `slabheap` binary as a user does, on the CPU back end.

use std::io::pipe;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use tempfile::tempdir;

/// Options that keep a benchmark short.
const SMALL: &str = "--threads 100 --block 50 --heap 2MiB --rounds 1";

fn command(arguments: &str) -> Command {
    // A bundle says where the binary is now.
    let built = env!("CARGO_BIN_EXE_slabheap");
    let mut command = Command::new(env::var_os("CARGO_BIN_EXE_slabheap").unwrap_or(built.into()));
    command.args(arguments.split_whitespace());
    command
}

fn on_cpu(arguments: &str) -> Command {
    command(&format!("{arguments} --backend cpu"))
}

/// Runs `command`, which must exit with `status`.
#[track_caller]
fn run(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{command:?}: {stderr}");
    output
}

/// The objects that `command` prints with `--json`. Anything else on stdout fails the test.
#[track_caller]
fn rows(command: &mut Command, status: i32) -> Vec<Value> {
    let stdout = String::from_utf8(run(command.arg("--json"), status).stdout).unwrap();
    let parse = |line| serde_json::from_str(line).expect(line);
    let rows: Vec<Value> = stdout.lines().map(parse).collect();
    assert!(!rows.is_empty() && rows.iter().all(|row| row["backend"] == "cpu"));
    rows
}

#[track_caller]
fn bench(arguments: &str) -> Vec<Value> {
    rows(&mut on_cpu(&format!("bench {arguments}")), 0)
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) -> Output {
    let output = run(command, 2);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains(cause), "{command:?}: {stderr}");
    output
}

#[track_caller]
fn number(row: &Value, field: &str) -> f64 {
    row[field]
        .as_f64()
        .unwrap_or_else(|| panic!("no {field} in {row}"))
}

/// Every piece of text in an SVG file.
#[track_caller]
fn texts(file: &Path) -> Vec<String> {
    let svg = fs::read_to_string(file).unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    texts
        .map(|node| node.text().unwrap().trim().to_owned())
        .collect()
}

/// The rows that a command prints with `--map`, and the map's title and live blocks.
#[track_caller]
fn mapped(arguments: &str) -> (Vec<Value>, String, f64) {
    let dir = tempdir().unwrap();
    let rows = rows(
        on_cpu(&format!("{arguments} --map map.svg")).current_dir(&dir),
        0,
    );
    let mut texts = texts(&dir.path().join("map.svg"));
    let totals = texts[1].strip_prefix("Live blocks: ").unwrap();
    let live = totals.split_once(',').unwrap().0.parse().unwrap();
    (rows, texts.remove(0), live)
}

fn shapes(rows: &[Value]) -> impl Iterator<Item = &Value> {
    rows.iter().filter(|row| row["case"] == "all threads once")
}

#[test]
fn the_main_job_passes_every_shape() {
    let rows = rows(&mut on_cpu(""), 0);
    assert_eq!(shapes(&rows).count(), 21);
    assert!(rows.iter().all(|row| row["status"] == "pass"));
}

#[test]
fn a_skipped_write_fails_just_the_shapes_that_have_that_thread() {
    for row in shapes(&rows(&mut on_cpu("--skip-write 1000 --warp-width 64"), 1)) {
        let has_the_thread = number(row, "block") * number(row, "grid") > 1000.0;
        assert_eq!(row["status"] == "fail", has_the_thread, "{row}");
    }
}

#[test]
fn bench_alone_runs_the_tables_beside_the_floor_and_maps_mixed() {
    let (rows, title, live) = mapped("bench --rounds 1");
    assert!(
        title.starts_with("bench mixed") && live == 4096.0,
        "{title}"
    );
    let count = |allocator| {
        rows.iter()
            .filter(|row| row["allocator"] == allocator)
            .count()
    };
    assert_eq!(["slabheap", "vec", "floor"].map(count), [21, 15, 11]);
    let mixed = rows.iter().filter(|row| row["workload"] == "mixed");
    let heaps: Vec<_> = mixed.filter_map(|row| row["heap"].as_str()).collect();
    assert_eq!(heaps, ["64MiB", "64MiB", "6MiB", "6MiB"]);
    for row in rows.iter().filter(|row| row["allocator"] == "slabheap") {
        assert!(number(row, "alloc_us") > 0.0);
        assert_eq!(number(row, "overlaps") + number(row, "misaligned"), 0.0);
    }
}

#[test]
fn a_named_workload_reports_every_field_for_slabheap_alone() {
    let [row] = &bench(&format!("perm --size 1..3k {SMALL}"))[..] else {
        panic!("expected one row");
    };
    assert_eq!(row["allocator"], "slabheap");
    assert_eq!(row["workload"], "perm");
    assert_eq!(row["size"], "1..3072");
    assert_eq!(row["threads"], 100);
    assert_eq!(number(row, "nulls") + number(row, "overlaps"), 0.0);
    for field in ["cold_us", "alloc_us", "free_us"] {
        assert!(number(row, field) > 0.0);
    }
}

#[test]
fn baselines_run_when_asked() {
    let rows = bench(&format!("lane --baselines {SMALL}"));
    let allocators: Vec<_> = rows.iter().map(|row| &row["allocator"]).collect();
    assert_eq!(allocators, ["slabheap", "vec", "floor"]);
}

#[test]
fn a_fill_reports_what_it_got_and_the_same_seed_repeats_it() {
    let fill = || bench("fill --size 1000 --heap 2MiB --seed 7").remove(0);
    let (row, again) = (fill(), fill());
    let share = number(&row, "blocks") * 1000.0 / f64::from(2 << 20);
    assert!((number(&row, "utilisation") - share).abs() < 1e-3 && share > 0.5);
    assert_eq!(number(&row, "recovered"), 1.0);
    for field in ["blocks", "nulls", "other_utilisation"] {
        assert_eq!(number(&row, field), number(&again, field));
    }
}

#[test]
fn an_exhausted_heap_refuses_every_request() {
    assert_eq!(bench(&format!("exhausted {SMALL}"))[0]["nulls"], 2 * 100);
}

/// The points of a sweep, once its last rows are seen to have the worst ratio of each series.
#[track_caller]
fn sweep(arguments: &str, series: usize) -> Vec<Value> {
    let mut points = bench(&format!("sweep {arguments} --heap 2MiB --rounds 1"));
    for worst in points.split_off(points.len() - series) {
        let ratios = (points.iter())
            .filter(|row| row["axis"] == worst["axis"] && row["start"] == worst["start"])
            .filter(|row| row["nulls"] == 0)
            .filter_map(|row| row["ratio"].as_f64());
        assert_eq!(ratios.reduce(f64::max), Some(number(&worst, "worst_ratio")));
    }
    points
}

#[test]
fn a_sweep_doubles_each_axis_on_a_new_heap_and_a_carried_one() {
    for (axis, last) in [("size", 1 << 20), ("threads", 128), ("block", 1024)] {
        let points = sweep(&format!("--axis {axis} --threads 8"), 2);
        let (new, carried) = points.split_at(points.len() / 2);
        assert_eq!(
            new.iter().filter_map(|row| row[axis].as_u64()).max(),
            Some(last)
        );
        for (new, carried) in new.iter().zip(carried) {
            assert_eq!([&new["start"], &carried["start"]], ["new", "carried"]);
            assert_eq!(new[axis], carried[axis]);
            let ratio = number(carried, "ns_per_block") / number(new, "ns_per_block");
            assert!(
                (number(carried, "over_new") - ratio).abs() < 0.01,
                "{carried}"
            );
        }
    }
}

#[test]
fn a_sweep_compares_ever_fuller_heaps_with_a_roomy_one() {
    let points = sweep("--axis fullness --threads 64", 2);
    for heap in ["256KiB", "1MiB"] {
        let is_fullest = |row: &&Value| row["heap"] == heap && row["fullness"] == 0.85;
        assert_eq!(points.iter().filter(is_fullest).count(), 2 * 4);
    }
    for row in &points {
        let time = number(row, "alloc_us") + number(row, "free_us");
        assert_ratio(row, time, "roomy_us");
    }
}

/// The row's `ratio` is `time` over its field `base`, but for rounding.
#[track_caller]
fn assert_ratio(row: &Value, time: f64, base: &str) {
    let ratio = time / number(row, base);
    assert!(
        (number(row, "ratio") - ratio).abs() < 0.01 * (1.0 + ratio),
        "{row}"
    );
}

#[test]
fn history_is_timed_among_the_survivors_of_its_phases() {
    let (rows, _, live) = mapped("bench history --threads 100 --heap 8MiB --rounds 1");
    // The phases have about 20,000 blocks.
    assert!(live == number(&rows[0], "survivors") && (5.0..50.0).contains(&live));
    assert_ratio(&rows[0], number(&rows[0], "alloc_us"), "fresh_us");
}

#[test]
fn an_aged_heap_keeps_its_blocks_and_gives_no_more_than_is_free() {
    let (rows, _, live) = mapped("bench aged --threads 200 --heap 4MiB --rounds 8");
    assert_eq!(live, 200.0);
    let shares = ["live_share", "largest_share"].map(|field| number(&rows[0], field));
    assert!(shares[0] > 0.02 && shares[1] > 0.0 && shares[0] + shares[1] < 1.0);
}

#[test]
fn the_first_null_comes_when_the_heap_is_full() {
    let row = bench("first-null --heap 2MiB --rounds 3").remove(0);
    assert_eq!(row["workload"], "first-null");
    assert_eq!(row["nulls"], 1 + 3);
    assert!((400.0..512.0).contains(&number(&row, "blocks")), "{row}");
    assert!(number(&row, "first_null_us") > 0.0);
}

#[test]
fn a_heap_grows_for_one_kernel_and_is_trimmed() {
    let row = bench("grow --size 64KiB --threads 1024 --rounds 1").remove(0);
    assert!(
        (1.0..2.5).contains(&number(&row, "mapped_over_live")),
        "{row}"
    );
    assert!(row["nulls"] == 0 && row["new"] == row["trimmed"], "{row}");
    let row = bench("mixed --growing --threads 8192 --rounds 1").remove(0);
    assert!(row["nulls"] == 0 && row["overlaps"] == 0, "{row}");
}

#[test]
fn stress_grows_and_trims_its_heap() {
    let arguments = "stress --growing --operations 600000 --seconds 600";
    let row = rows(&mut on_cpu(arguments), 0).remove(0);
    assert!(
        number(&row, "exhaustions") > 0.0 && number(&row, "trimmed") > 0.0,
        "{row}"
    );
    assert!(row["mismatches"] == 0 && row["live_blocks"] == 0, "{row}");
}

#[test]
fn only_the_starved_thread_gets_null() {
    let row = bench("starved --threads 32 --heap 16MiB --rounds 1").remove(0);
    assert!(number(&row, "refused") >= 2.0 && row["nulls"] == 0, "{row}");
    assert_ratio(&row, number(&row, "alloc_us"), "alone_us");
}

#[test]
fn handover_counts_each_route_and_catches_a_late_write() {
    let clean = bench("handover --handovers 2000 --block 64");
    let routes: Vec<_> = clean.iter().map(|row| &row["route"]).collect();
    assert_eq!(routes, ["slabs", "holes", "large"]);
    assert!(
        clean
            .iter()
            .map(|row| number(row, "handovers"))
            .sum::<f64>()
            >= 2000.0
    );

    let late = rows(&mut on_cpu("bench handover --block 64 --write-late"), 1);
    for fault in ["overwritten", "misread"] {
        assert!(late.iter().any(|row| number(row, fault) > 0.0), "{late:?}");
    }
}

#[test]
fn nulls_fail_a_timed_workload() {
    let rows = rows(&mut on_cpu(&format!("bench fixed --size 64k {SMALL}")), 1);
    assert!(number(&rows[0], "nulls") > 0.0);
}

#[test]
fn list_and_scratch_count_their_nulls() {
    for arguments in ["list --threads 200", "scratch --threads 4 --size 128k"] {
        let mut command = on_cpu(&format!("bench {arguments} --heap 64k --rounds 1"));
        let row = rows(&mut command, 1).remove(0);
        assert!(number(&row, "nulls") > 0.0 && row["overlaps"] == 0, "{row}");
    }
}

#[test]
fn every_spelling_of_a_size_is_binary() {
    for spelling in ["2097152", "2MiB", "2m", "2 MB", "2048k"] {
        let rows = rows(on_cpu("bench create").args(["--heap", spelling]), 0);
        assert!(rows.iter().all(|row| row["size"] == 2 << 20), "{spelling}");
    }
}

#[test]
fn stress_runs_out_of_memory_ends_empty_and_replays() {
    let counts = |seed| {
        let arguments = format!("stress --seed {seed} --heap 1m --operations 120000 --seconds 600");
        let mut row = rows(&mut on_cpu(&arguments), 0).remove(0);
        assert!(number(&row, "operations") >= 120_000.0);
        assert!(number(&row, "exhaustions") > 0.0 && number(&row, "reallocations") > 0.0);
        assert_eq!(number(&row, "allocations"), number(&row, "frees"));
        assert_eq!(
            number(&row, "mismatches") + number(&row, "live_blocks"),
            0.0
        );
        ["operations", "nulls"].map(|field| row[field].take())
    };
    let first = counts(1);
    assert_eq!(first, counts(1));
    assert_ne!(first, counts(2));
}

#[test]
fn a_timed_workload_is_mapped_with_a_block_for_each_active_thread() {
    for (arguments, heading, blocks) in [
        (
            format!("fixed --baselines {SMALL}"),
            "bench fixed --size 64 ",
            100.0,
        ),
        (format!("lane {SMALL}"), "bench lane --size 256 ", 4.0),
        (
            format!("churn {SMALL}"),
            "bench churn --size 16..512 ",
            100.0,
        ),
        (
            format!("--plot plot.svg {SMALL}"),
            "bench fixed --size 4096 ",
            100.0,
        ),
        (
            "sweep --threads 2 --heap 256k --rounds 1".into(),
            "bench sweep --size 64 ",
            2.0,
        ),
    ] {
        let (_, title, live) = mapped(&format!("bench {arguments}"));
        assert!(title.starts_with(heading), "{title}");
        assert_eq!(live, blocks, "{title}");
    }
}

#[test]
fn a_filled_heap_is_mapped_with_the_blocks_that_stay() {
    let (rows, _, full) = mapped(&format!("bench fill --size 256 {SMALL}"));
    assert_eq!(full, number(&rows[0], "blocks"));
    for (workload, share) in [
        ("sieve", 0.1),
        ("holes", 0.5),
        ("crowded", 0.9),
        ("exhausted", 1.0),
    ] {
        let (_, title, live) = mapped(&format!("bench {workload} {SMALL}"));
        assert!(
            (live / full - share).abs() < 0.03,
            "{title}: {live} of {full}"
        );
    }
}

#[test]
fn stress_is_mapped_out_of_memory_or_else_at_its_end_and_runs_the_same() {
    for (operations, moment) in [(120_000, "out of memory"), (1, "at the end")] {
        let arguments = format!("stress --heap 1m --operations {operations} --seconds 600");
        let (with_map, title, live) = mapped(&arguments);
        assert!(title.contains(moment) && live > 0.0, "{title}: {live}");
        let without = rows(&mut on_cpu(&arguments), 0);
        assert_eq!(with_map[0]["operations"], without[0]["operations"]);
    }
}

#[test]
fn a_plot_draws_the_rows_that_it_prints() {
    let dir = tempdir().unwrap();
    let mut command = on_cpu(&format!(
        "bench perm --size 64..200 --plot plot.svg {SMALL}"
    ));
    let rows = rows(command.current_dir(&dir), 0);
    let sizes: Vec<_> = rows.iter().map(|row| &row["size"]).collect();
    assert_eq!(sizes, [64, 64, 128, 128, 200, 200]);

    let texts = texts(&dir.path().join("plot.svg"));
    for words in [
        "simulated GPU",
        "perm",
        "slabheap",
        "floor",
        "100 threads",
        "128 B",
    ] {
        assert!(
            texts.iter().any(|text| text.contains(words)),
            "no {words} in {texts:?}"
        );
    }
    let time = |text: &String| text.strip_suffix(" µs")?.replace(',', "").parse().ok();
    let figures: Vec<f64> = texts.iter().filter_map(time).collect();
    assert_eq!(figures.len(), 4);
    // The floor's ends, then ours.
    for (figure, row) in figures.iter().zip([1, 5, 0, 4]) {
        let time = number(&rows[row], "alloc_us") + number(&rows[row], "free_us");
        assert!((figure - time).abs() < 1.0, "{figure} for {time}");
    }
}

#[test]
fn a_picture_that_cannot_be_had_is_refused_before_anything_runs() {
    let dir = tempdir().unwrap();
    for (arguments, cause) in [
        ("bench --map absent/map.svg", "No such file"),
        ("bench --plot .", "Is a directory"),
        ("stress --map absent/map.svg", "cannot write"),
        ("bench create --map map.svg", "--map needs a workload"),
        ("bench fill --plot plot.svg", "--plot needs a workload"),
        ("bench --size 64 --plot plot.svg", "a range of sizes"),
        ("bench --map both.svg --plot both.svg", "the same file"),
    ] {
        let mut command = on_cpu(&format!("{arguments} --json"));
        assert_eq!(assert_refused(command.current_dir(&dir), cause).stdout, b"");
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn a_failed_run_leaves_the_files_as_they_were() {
    let dir = tempdir().unwrap();
    let (old, new) = (dir.path().join("old.svg"), dir.path().join("new.svg"));
    fs::write(&old, "a good run").unwrap();
    let too_large = format!("bench --size 4k..64k --map old.svg --plot new.svg {SMALL}");
    run(on_cpu(&too_large).current_dir(&dir), 1);
    assert_eq!(fs::read_to_string(old).unwrap(), "a good run");
    assert!(!new.exists());
}

#[test]
fn a_table_names_the_back_end() {
    let output = run(&mut on_cpu(&format!("bench fixed {SMALL}")), 0);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.starts_with("cpu back end") && text.contains("alloc_us"),
        "{text}"
    );
}

#[test]
fn bad_usage_is_refused_with_its_cause() {
    for (arguments, cause) in [
        ("bench nothing", "possible values"),
        ("bench --size 64", "needs a workload"),
        ("bench first-null --size 16..64", "one size"),
        ("bench fixed --axis size", "for `bench sweep`"),
        ("bench sweep --axis fullness --size 64", "no --size"),
        ("bench sweep --axis fullness --heap 256k", "too few points"),
        ("bench --handovers 5", "for `bench handover`"),
        ("bench handover --heap 1g", "its own heaps"),
        ("bench list --size 64", "one size"),
        ("bench fixed --size 0", "at least 1 byte"),
        ("bench fixed --size 4g", "under 4 GiB"),
        ("bench fixed --size 64..16", "smaller size"),
        ("bench fixed --size lots", "expected a size"),
        ("bench fixed --threads 0", "--threads"),
        ("bench fixed --block 1025", "--block"),
        ("bench fixed --heap 0", "cannot create a heap"),
        ("stress --heap 1000t", "cannot create a heap"),
        ("stress --seconds=-1", "--seconds"),
        ("--skip-write 0 stress", "main job"),
        ("--warp-width 16", "--warp-width"),
        ("--device 99", "99"),
    ] {
        assert_refused(&mut on_cpu(arguments), cause);
    }
}

#[test]
fn an_absent_back_end_is_refused() {
    for backend in ["cuda", "hip"] {
        let mut command = command(&format!("--backend {backend} --json"));
        command
            .env("CUDA_VISIBLE_DEVICES", "-1")
            .env("HIP_VISIBLE_DEVICES", "-1");
        assert_refused(&mut command, "cannot open");
    }
}

#[test]
fn a_closed_stdout_is_no_error() {
    let bench = format!("bench fixed {SMALL}");
    for arguments in [
        "",
        "--json",
        "--help",
        "--version",
        "devices",
        "check",
        &bench,
    ] {
        let (reader, writer) = pipe().unwrap();
        drop(reader);
        let output = run(on_cpu(arguments).stdout(writer), 0);
        assert_eq!(output.stderr, b"", "{arguments}");
    }
}

/// No signal lets destructors run, so the one that `kill` sends stands for Ctrl-C too.
#[test]
fn a_killed_run_leaves_no_files() {
    let dir = tempdir().unwrap();
    let mut stress = on_cpu("stress --operations 1000000000");
    stress.env("TMPDIR", dir.path()).current_dir(&dir);
    let mut child = stress.stdout(Stdio::null()).spawn().unwrap();
    let maps = format!("/proc/{}/maps", child.id());
    let has_loaded_kernels = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        let maps = fs::read_to_string(&maps).unwrap();
        maps.contains("memfd:slabheap") || maps.contains(dir.path().to_str().unwrap())
    });
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_loaded_kernels);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn devices_lists_each_with_its_memory() {
    let rows = rows(&mut on_cpu("devices"), 0);
    let indices: Vec<_> = rows.iter().map(|row| &row["device"]).collect();
    assert_eq!(indices, [0, 1]);
    for row in &rows {
        assert!(number(row, "free_memory") <= number(row, "total_memory"));
        assert_eq!(row["managed"], true);
    }
}

#[test]
fn check_passes_all_five_projects_tests() {
    let rows = rows(&mut on_cpu("check"), 0);
    assert!(rows.iter().all(|row| row["status"] == "pass"));
    for (suite, case) in [
        ("tensorrt-llm", "memory types"),
        ("hip-range-attributes", "flags"),
        ("hip-total-mem", "other device"),
        ("kokkos", "coarse grain"),
        ("rocshmem", "all threads once"),
    ] {
        let is_it = |row: &Value| row["suite"] == suite && row["case"] == case;
        assert!(rows.iter().any(is_it), "no {suite}: {case}");
    }
}

#[test]
fn bench_host_times_calls_and_write_kernels() {
    let rows = bench("host --rounds 1");
    let row = |operation| rows.iter().find(|row| row["operation"] == operation);
    assert!(number(row("launch").unwrap(), "slabheap_us") > 0.0);
    assert!(row("launch").unwrap()["driver_us"].is_null());
    assert!(row("verify").unwrap()["gb_per_s"].is_number());
}
