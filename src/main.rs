//! The slabheap command.

fn main() -> std::process::ExitCode {
    slabheap_cli::main()
}
