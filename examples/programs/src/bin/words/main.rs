//! Word counts: kernels split a text into `String`s, and count them in a hash table of `Box`es.

mod counter;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Parser};
use programs::{Options, Program, compare, outln, output, text};
use slabheap::Space;
use unicode_normalization::UnicodeNormalization;

/// Counts the words of a text on the GPU, and checks the counts on the CPU. A word is what lies
/// between white space, in lower case, less the punctuation at its ends.
#[derive(Parser)]
#[command(name = "words", group = ArgGroup::new("input").required(true))]
struct Arguments {
    /// A text file, packed as .gz or not
    #[arg(group = "input")]
    file: Option<PathBuf>,

    /// Generate a text of this many words, which follow Zipf's law
    #[arg(long, group = "input", value_name = "WORDS")]
    generate: Option<u32>,

    /// Decides the generated text
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How many of the commonest words to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    output::exit_code(run())
}

fn run() -> Result<()> {
    let Arguments {
        file,
        generate,
        seed,
        top,
        options,
    } = Arguments::parse();
    let text = match file {
        // An accent may be stored with its letter or after it.
        Some(file) => text::read(&file)?.nfc().map(as_typed).collect(),
        None => generated(generate.unwrap_or_default(), seed),
    };
    let expected = counted_on_the_cpu(&text);

    let device = options.device()?;
    let words: u64 = expected.values().sum();
    outln!(
        "{words} words, {} different, on {}",
        expected.len(),
        device.name()
    )?;
    let on_device = device.buffer_from(Space::Device, text.as_bytes())?;
    let table = compare(
        &options,
        &device,
        Program {
            kernels: programs_kernels::words::KERNELS,
            heap_size: counter::heap_size(text.len()),
            has_presized: false,
        },
        |rig, watch, is_last| {
            // SAFETY: the buffer holds a `String`.
            let counts = unsafe { counter::count(rig, watch, &on_device, is_last) }?;
            ensure!(counts == expected, "the counts differ from the CPU's");
            Ok(())
        },
    )?;

    let mut commonest: Vec<_> = expected.iter().collect();
    commonest.sort_unstable_by_key(|&(word, count)| (Reverse(count), word));
    for (word, count) in commonest.into_iter().take(top) {
        outln!("{count:>12} {word:?}")?;
    }
    outln!("The counts match the CPU's.\n\n{table}")?;
    Ok(())
}

/// Undoes what word processors make of the marks inside a word.
fn as_typed(letter: char) -> char {
    match letter {
        '\u{2018}' | '\u{2019}' => '\'',
        '\u{2010}' | '\u{2011}' => '-',
        _ => letter,
    }
}

fn counted_on_the_cpu(text: &str) -> HashMap<String, u64> {
    let mut counts = HashMap::new();
    for word in text.split_whitespace() {
        let word = word.trim_matches(|letter: char| !letter.is_alphanumeric());
        if !word.is_empty() {
            *counts.entry(word.to_lowercase()).or_default() += 1;
        }
    }
    counts
}

/// Sentences from a vocabulary of a twentieth as many words, of which the rarer are the longer.
fn generated(words: u32, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::new();
    for _ in 0..words {
        let rank = (f64::from(words) / 20.0 + 2.0).powf(random.f64()) as u64;
        let mut spelling = fastrand::Rng::with_seed(rank);
        let len = 2 + spelling.u32(..=rank.ilog2());
        if text.ends_with('\n') {
            text.push(spelling.lowercase().to_ascii_uppercase());
        } else {
            text.push(spelling.lowercase());
        }
        text.extend((1..len).map(|_| spelling.lowercase()));
        text.push_str(if random.u32(..12) == 0 { ".\n" } else { " " });
    }
    text
}
