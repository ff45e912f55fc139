//! A module, in a context of its own.

use std::cell::RefCell;
use std::ptr::null_mut;

use super::api::{self, Ref, llvm};
use super::{Linkage, Type, Value, bytes, c_text, list, message, text};
use crate::{Error, Result, Toolchain};

const RETURN_STATUS: i32 = 2;

/// A whole program in LLVM IR.
pub struct Module {
    context: Ref,
    module: Ref,
}

thread_local! {
    /// What LLVM last reported. Without a handler it would end the process.
    static DIAGNOSTIC: RefCell<String> = const { RefCell::new(String::new()) };
}

extern "C" fn keep_diagnostic(diagnostic: Ref, _: Ref) {
    DIAGNOSTIC.set(message(llvm!(GetDiagInfoDescription(diagnostic))));
}

impl Module {
    /// Reads bitcode or text.
    pub fn parse(toolchain: &Toolchain, ir: &[u8]) -> Result<Self> {
        // SAFETY: the toolchain has the release whose LLVM the table describes.
        unsafe { api::open(&toolchain.llvm_library()?) }
            .map_err(|error| Error::Llvm(format!("{error:?}")))?;
        let mut this = Self {
            context: llvm!(ContextCreate()),
            module: null_mut(),
        };
        llvm!(ContextSetDiagnosticHandler(
            this.context,
            keep_diagnostic,
            null_mut()
        ));
        this.module = this.read(ir)?;
        Ok(this)
    }

    /// Another module of this context, which owns it.
    fn read(&self, ir: &[u8]) -> Result<Ref> {
        let (mut module, mut problem) = (null_mut(), null_mut());
        let buffer = llvm!(CreateMemoryBufferWithMemoryRangeCopy(
            ir.as_ptr(),
            ir.len(),
            c"".as_ptr()
        ));
        let failed = llvm!(ParseIRInContext2(
            self.context,
            buffer,
            &mut module,
            &mut problem
        ));
        llvm!(DisposeMemoryBuffer(buffer));
        match failed {
            0 => Ok(module),
            _ => Err(Error::Llvm(message(problem))),
        }
    }

    /// Adds the definitions in `source`, which names no target. Functions that were only declared
    /// are replaced.
    pub fn link_text(&mut self, source: &str) -> Result<()> {
        let layout = text(llvm!(GetDataLayoutStr(self.module)));
        let triple = text(llvm!(GetTarget(self.module)));
        let ir =
            format!("target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n{source}");
        self.link(self.read(ir.as_bytes())?)
    }

    /// Adds those functions of `library` that this module declares, and what they need.
    pub fn link_needed(&mut self, library: &[u8]) -> Result<()> {
        let library = self.read(library)?;
        let exports = symbols(library).filter(|it| !it.is_declaration() && it.is_exported());
        exports.for_each(|it| it.set_linkage(Linkage::LinkOnce));
        self.link(library)
    }

    fn link(&mut self, other: Ref) -> Result<()> {
        if llvm!(LinkModules2(self.module, other)) != 0 {
            return Err(Error::Llvm(DIAGNOSTIC.take()));
        }
        // No later link will look for what was added on demand.
        let added = symbols(self.module).filter(|it| it.has_linkage(Linkage::LinkOnce));
        added.for_each(|it| it.set_linkage(Linkage::Internal));
        Ok(())
    }

    /// Runs a pipeline, written as for `opt -passes`.
    pub fn run(&mut self, passes: &str) -> Result<()> {
        // Without one, a function is inlined only into those that name the very same processor.
        let machine = self.target_machine()?;
        let result = run_passes(api::api().RunPasses, self.module, machine, passes);
        llvm!(DisposeTargetMachine(machine));
        result
    }

    fn target_machine(&self) -> Result<Ref> {
        let triple = llvm!(GetTarget(self.module));
        let (mut target, mut problem) = (null_mut(), null_mut());
        if llvm!(GetTargetFromTriple(triple, &mut target, &mut problem)) != 0 {
            return Err(Error::Llvm(message(problem)));
        }
        let options = llvm!(CreateTargetMachineOptions());
        let machine = llvm!(CreateTargetMachineWithOptions(target, triple, options));
        llvm!(DisposeTargetMachineOptions(options));
        Ok(machine)
    }

    /// Inlines what must always be inlined. It is an error if LLVM declines for one of the
    /// builder's own functions, which may be right only in their caller's frame.
    pub fn inline(&mut self) -> Result<()> {
        self.run("always-inline")?;
        let is_own = |it: &Value| it.name().starts_with("slabheap.") && !it.is_declaration();
        match (self.functions().filter(is_own)).find(|it| it.users().next().is_some()) {
            Some(left) => Err(Error::Llvm(format!("`{}` was not inlined", left.name()))),
            None => Ok(()),
        }
    }

    /// The module as bitcode, if it is valid.
    pub fn to_bitcode(&self) -> Result<Vec<u8>> {
        let mut problem = null_mut();
        let is_broken = llvm!(VerifyModule(self.module, RETURN_STATUS, &mut problem)) != 0;
        let problem = message(problem);
        if is_broken {
            return Err(Error::Llvm(problem));
        }
        let buffer = llvm!(WriteBitcodeToMemoryBuffer(self.module));
        let bitcode = bytes(|len| {
            // SAFETY: it is a local of `bytes`.
            unsafe { *len = llvm!(GetBufferSize(buffer)) };
            llvm!(GetBufferStart(buffer))
        });
        llvm!(DisposeMemoryBuffer(buffer));
        Ok(bitcode)
    }

    /// Defined and declared ones alike.
    pub fn functions(&self) -> impl Iterator<Item = Value> + use<> {
        functions(self.module)
    }

    pub fn variables(&self) -> impl Iterator<Item = Value> + use<> {
        variables(self.module)
    }

    /// Those of every function.
    pub fn instructions(&self) -> impl Iterator<Item = Value> + use<> {
        self.functions().flat_map(Value::instructions)
    }

    pub fn function(&self, name: &str) -> Option<Value> {
        let function = llvm!(GetNamedFunctionWithLength(
            self.module,
            name.as_ptr(),
            name.len()
        ));
        (!function.is_null()).then_some(Value(function))
    }

    /// The function `name`, which is declared if it is not there.
    pub fn declare(&self, name: &str, result: Type, parameters: &[Type]) -> Value {
        self.function(name).unwrap_or_else(|| {
            let (first, count) = (parameters.as_ptr().cast(), parameters.len() as u32);
            let signature = llvm!(FunctionType(result.0, first, count, 0));
            Value(llvm!(AddFunction(
                self.module,
                c_text(name).as_ptr(),
                signature
            )))
        })
    }

    /// Declares a variable of the type and the address space of `model`.
    pub fn declare_like(&self, name: &str, model: Value) -> Value {
        let (content, space) = (model.content_type().0, model.address_space());
        Value(llvm!(AddGlobalInAddressSpace(
            self.module,
            content,
            c_text(name).as_ptr(),
            space
        )))
    }

    /// The text of its `global_asm!`.
    pub fn assembly(&self) -> String {
        String::from_utf8_lossy(&bytes(|len| llvm!(GetModuleInlineAsm(self.module, len)))).into()
    }

    pub fn size_of(&self, of: Type) -> u64 {
        llvm!(ABISizeOfType(llvm!(GetModuleDataLayout(self.module)), of.0))
    }

    pub fn void(&self) -> Type {
        Type(llvm!(VoidTypeInContext(self.context)))
    }

    pub fn i32(&self, number: u32) -> Value {
        let of = llvm!(Int32TypeInContext(self.context));
        Value(llvm!(ConstInt(of, number.into(), 0)))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        llvm!(ContextDispose(self.context));
    }
}

fn functions(module: Ref) -> impl Iterator<Item = Value> {
    let first = llvm!(GetFirstFunction(module));
    list(first, |it| llvm!(GetNextFunction(it))).map(Value)
}

fn variables(module: Ref) -> impl Iterator<Item = Value> {
    let first = llvm!(GetFirstGlobal(module));
    list(first, |it| llvm!(GetNextGlobal(it))).map(Value)
}

fn symbols(module: Ref) -> impl Iterator<Item = Value> {
    functions(module).chain(variables(module))
}

/// `run` is the function that suits `unit`, a module or a function. `machine` may be null.
pub(super) fn run_passes(
    run: unsafe extern "C" fn(Ref, *const std::ffi::c_char, Ref, Ref) -> Ref,
    unit: Ref,
    machine: Ref,
    passes: &str,
) -> Result<()> {
    let options = llvm!(CreatePassBuilderOptions());
    // SAFETY: the handles are alive.
    let error = unsafe { run(unit, c_text(passes).as_ptr(), machine, options) };
    llvm!(DisposePassBuilderOptions(options));
    if error.is_null() {
        return Ok(());
    }
    let start = llvm!(GetErrorMessage(error));
    let problem = text(start);
    llvm!(DisposeErrorMessage(start));
    Err(Error::Llvm(problem))
}
