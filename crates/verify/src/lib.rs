//! Checks that IR obeys the rules that every later stage relies on. It stops at the first fault.
//!
//! Every compilation runs it, so whatever many instructions share (a constant, a call site, a metadata node) is
//! checked once.

/// Fails with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            fail!($($message)+)
        }
    };
}

macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::fault(format_args!($($message)+)))
    };
}

mod attachments;
mod attributes;
mod calls;
mod constants;
mod convergence;
mod debug_info;
mod exceptions;
mod function;
mod globals;
mod intrinsics;
mod module_metadata;
mod nodes;
mod operations;
mod target_intrinsics;

use limpid_ir::*;
use limpid_ir_text::{print_instruction, print_operand, print_type};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Debug)]
pub struct VerifyError {
    pub message: String,
    pub place: Place,
    /// The place in words, for when there is no source line to show.
    pub description: String,
}

impl std::fmt::Display for VerifyError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n  in {}", self.message, self.description)
    }
}

impl std::error::Error for VerifyError {}

pub fn verify_module(module: &Module) -> Result<(), VerifyError> {
    let mut verifier = Verifier::new(&module.context);
    verifier.module(module).map_err(|fault| fault.describe(&module.context, |global| module.body(global)))
}

/// Checks one body, but not the globals and metadata nodes that it refers to.
pub fn verify_function(cx: &Context, function: &Function) -> Result<(), VerifyError> {
    Verifier::new(cx).function(function).map_err(|fault| fault.describe(cx, |_| Some(function)))
}

struct Fault {
    message: String,
    place: Place,
}

type Check<T = ()> = Result<T, Box<Fault>>;

#[cold]
fn fault(message: std::fmt::Arguments<'_>) -> Box<Fault> {
    Box::new(Fault { message: message.to_string(), place: Place::Module })
}

/// Gives a fault its place, unless it has a closer one.
#[inline]
fn at<T>(place: Place, check: Check<T>) -> Check<T> {
    check.map_err(|mut fault| {
        if fault.place == Place::Module {
            fault.place = place;
        }
        fault
    })
}

impl Fault {
    fn describe<'a>(self, cx: &Context, body: impl Fn(Global) -> Option<&'a Function>) -> VerifyError {
        let name = |global: Global| print_operand(cx, None, global.into());
        let description = match self.place {
            Place::Module => "the module".to_owned(),
            Place::Global(global) => name(global),
            Place::Inst(global, inst) => {
                let text = body(global).map(|function| print_instruction(cx, function, inst));
                format!("{}, at: {}", name(global), text.unwrap_or_default())
            }
            Place::Node(md) => match cx.node(md).map_or("", |node| node.kind.name()) {
                "" => "a metadata node".to_owned(),
                kind => format!("a {kind} node"),
            },
        };
        VerifyError { message: self.message, place: self.place, description }
    }
}

struct Verifier<'a> {
    cx: &'a Context,
    checked_constants: FxHashSet<Value>,
    checked_call_sites: FxHashSet<CallSite>,
    checked_attachments: FxHashSet<Attachments>,
    /// What each called intrinsic's name tells.
    intrinsics: FxHashMap<Value, Option<intrinsics::Callee<'a>>>,
    /// Metadata that the module refers to and that is still to be checked.
    roots: Vec<Md>,
    /// The subprogram around each scope, and the outermost one around each inlining site.
    subprograms: FxHashMap<Md, Md>,
    /// The functions and labels of the block addresses seen.
    block_addresses: Vec<(Global, u32)>,
}

impl<'a> Verifier<'a> {
    fn new(cx: &'a Context) -> Verifier<'a> {
        Verifier {
            cx,
            checked_constants: FxHashSet::default(),
            checked_call_sites: FxHashSet::default(),
            checked_attachments: FxHashSet::default(),
            intrinsics: FxHashMap::default(),
            roots: Vec::new(),
            subprograms: FxHashMap::default(),
            block_addresses: Vec::new(),
        }
    }

    fn module(&mut self, module: &Module) -> Check {
        let mut seen = vec![false; self.cx.metadata_count()];
        let mut described = FxHashSet::default();
        for (global, data) in self.cx.globals() {
            at(Place::Global(global), self.global(global, data))?;
            if let Some(body) = module.body(global) {
                at(Place::Global(global), self.function(body))?;
                let is_shared = data.attachment(MdKind::DBG).is_some_and(|md| !described.insert(md));
                at(Place::Global(global), ensure(!is_shared, "two functions cannot share a DISubprogram"))?;
            }
            self.reachable_nodes(&mut seen)?;
        }
        self.alias_cycles()?;
        self.named_metadata()?;
        self.reachable_nodes(&mut seen)?;
        self.entry_addresses(module)
    }

    fn show(&self, ty: Type) -> String {
        print_type(self.cx, ty)
    }
}

#[inline]
fn ensure(condition: bool, message: &str) -> Check {
    require!(condition, "{message}");
    Ok(())
}
