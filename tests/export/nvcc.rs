//! Compiling with the headers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

pub const OVERRIDE: &str = "-include slabheap_override.cuh";
/// A block of 1,024 threads has this many for each.
const MOST_REGISTERS: u32 = 64;

/// A directory with the export in it.
pub struct Export {
    pub shell: Shell,
    pub nvcc: PathBuf,
    _dir: TempDir,
}

impl Export {
    pub fn new() -> Result<Self> {
        let (shell, slabheap, dir) = (Shell::new()?, crate::slabheap(), tempfile::tempdir()?);
        cmd!(shell, "{slabheap} export")
            .arg(dir.path().join("new"))
            .read()?;
        shell.change_dir(dir.path().join("new"));
        let nvcc = slabheap_build::find_nvcc()?.context("nvcc is not installed")?;
        Ok(Self {
            shell,
            nvcc,
            _dir: dir,
        })
    }

    /// Any warning is an error.
    pub fn nvcc(&self, arguments: &str) -> Cmd<'_> {
        let strict = "-arch=sm_90 -I. -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror";
        let nvcc = self.shell.cmd(&self.nvcc).quiet();
        nvcc.args(strict.split(' '))
            .args(arguments.split_whitespace())
    }

    /// Checks that each kernel in the file fits a block of 1,024 threads, and returns the PTX.
    fn ptx_of(&self, file: &Path, options: &str) -> Result<String> {
        let report = self.nvcc(&format!("{options} --resource-usage --keep -o program"));
        let report = report.arg(file).read_stderr()?;
        let used =
            Regex::new(r"(?s)(?:function|properties for) '(\w+)'.*?[Uu]sed (\d+) registers")?;
        ensure!(used.is_match(&report), "no kernel in {report}");
        for (_, [name, count]) in used.captures_iter(&report).map(|it| it.extract()) {
            let fits = count.parse::<u32>()? <= MOST_REGISTERS;
            ensure!(
                fits || name.contains("slabheap_initialise"),
                "{name} has {count} registers"
            );
        }
        let ptx = file.with_extension("ptx");
        Ok(self.shell.read_file(ptx.file_name().context("no name")?)?)
    }
}

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("examples")
        .join(name)
}

fn ensure_names_no_malloc(ptx: &str) -> Result<()> {
    let cudas = Regex::new(r"\b(malloc|free|_Z(nw|na|dl|da)\w*|__nv_aligned_device_malloc\w*)\b")?;
    let found = cudas.find(ptx).map(|it| it.as_str());
    ensure!(found.is_none(), "the PTX names {found:?}");
    Ok(())
}

pub fn the_examples_build_with_and_without_rdc_and_name_no_malloc() -> Result<()> {
    let export = Export::new()?;
    export.nvcc("-dc slabheap.ptx").run()?;
    for (name, options) in [
        ("lists", String::new()),
        ("lists", "-rdc=true slabheap.o".into()),
        ("shapes", OVERRIDE.into()),
        (
            "shapes",
            format!("{OVERRIDE} -rdc=true --default-stream per-thread"),
        ),
    ] {
        let ptx = export.ptx_of(&example(&format!("cpp/{name}.cu")), &options)?;
        ensure_names_no_malloc(&ptx).with_context(|| format!("{name} {options}"))?;
    }
    let plain = export.ptx_of(&example("cpp/shapes.cu"), "")?;
    ensure!(
        ensure_names_no_malloc(&plain).is_err(),
        "the check finds nothing"
    );
    Ok(())
}

pub fn every_form_of_new_and_delete_is_replaced_by_one_copy() -> Result<()> {
    let export = Export::new()?;
    let calls = "*to++ = malloc(n); free(*from++); *to++ = __nv_aligned_device_malloc(n, 64);
        *to++ = new int; *to++ = new int[n]; *to++ = new Wide; *to++ = new Wide[n];
        delete (int*)*from++; delete[] (int*)*from++; delete (Wide*)*from++; delete[] (Wide*)*from++;";
    let source = format!(
        "struct alignas(256) Wide {{ int n; __device__ ~Wide() {{ n = 0; }} }};
        __global__ void all(void** to, void** from, int n) {{ {} }}
        __device__ size_t limit() {{ size_t size; cudaDeviceGetLimit(&size, cudaLimitStackSize); return size; }}
        int main() {{ delete new int; free(malloc(1)); }}",
        calls.repeat(9)
    );
    export.shell.write_file("forms.cu", source)?;
    let ptx = export.ptx_of("forms.cu".as_ref(), OVERRIDE)?;
    ensure_names_no_malloc(&ptx)?;
    // Two for malloc, one for free, and the two kernels that make a heap.
    let copies = ptx.matches("slabheap_end:").count();
    ensure!(copies == 5, "{copies} copies");
    Ok(())
}

pub fn nvcc_builds_it_after_a_users_names_and_macros() -> Result<()> {
    const NAMES: &str = "clear initialise smallest largest heap size align block stream part x";
    let export = Export::new()?;
    let each = |names: &str, line: &str| {
        String::from_iter(names.split(' ').map(|name| line.replace('$', name)))
    };
    let macros = format!("{NAMES} device global error noinline");
    for (before, after) in [
        (
            each(NAMES, "void $() {}\n"),
            each(NAMES, "void (*$_kept)() = $;\n"),
        ),
        (
            each(&macros, "#define $ 7\n"),
            each(&macros, "static_assert($ == 7);\n"),
        ),
    ] {
        let source = format!("{before}#include \"slabheap.cuh\"\n{after}");
        export.shell.write_file("user.cu", source)?;
        export.nvcc("-dc user.cu").run()?;
    }
    Ok(())
}

pub fn nvrtc_compiles_the_python_examples_kernel() -> Result<()> {
    let export = Export::new()?;
    let python = export.shell.read_file(example("python/lists.py"))?;
    let (_, rest) = python.split_once("r\"\"\"").context("no source")?;
    let (source, _) = rest.split_once("\"\"\"").context("no end")?;
    let program = r#"#include <nvrtc.h>
        #include <cstdio>
        int main(int, char** arguments) {
          nvrtcProgram program;
          nvrtcCreateProgram(&program, arguments[1], "lists.cu", 0, nullptr, nullptr);
          const char* options[] = {"-I.", "-arch=sm_90"};
          int status = nvrtcCompileProgram(program, 2, options);
          static char log[1 << 20];
          nvrtcGetProgramLog(program, log);
          return fputs(log, stderr), status || *log;
        }"#;
    export.shell.write_file("compile.cpp", program)?;
    export.nvcc("compile.cpp -lnvrtc -o compile").run()?;
    let libraries = export.nvcc.with_file_name("../lib");
    let compile = cmd!(export.shell, "./compile {source}").quiet();
    Ok(compile.env("LD_LIBRARY_PATH", libraries).run()?)
}
